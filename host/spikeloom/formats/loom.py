"""Writes and reads .loom files: a compiled classifier that a board runs on its own.

`spikeloom_fw.loom` describes the container. Reading does not need the rule's layout of rows.
"""

import io
import json
import math
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spikeloom.core.checkpoint import Checkpoint, to_json
from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike, write_atomically
from spikeloom.tasks.classifying.stored import check_network
from spikeloom_fw.errors import ModelFileError
from spikeloom_fw.loom import MALFORMED, SectionReader, SectionWriter
from spikeloom_fw.packets import ENGINE_VERSION

if TYPE_CHECKING:
    from spikeloom.rules.spike_bp import Network, SpikeBP

MAX_FILE_BYTES = 64 << 20  # the engine's rows hold 1 MiB of words
_WORD = np.dtype("<i4")


def write_loom(
    path: PathLike, checkpoint: Checkpoint, rule: "SpikeBP", *, seed: int, learned: int, rate: float
) -> None:
    """Write a network for the board, which goes on as after `learned` samples with this seed and rate."""
    compiled, facts = rule.compiled, checkpoint.facts
    description = {
        "engine": ENGINE_VERSION,
        "lanes": compiled.lanes,
        "classes": facts["classes"],
        "call": _describe_call(rule.network, seed, rate),
        "boot_packets": len(compiled.boot),
        "tensors": [],
    }
    places, values = [], []
    for name, tensor in compiled.tensors.items():
        chunks = []
        for chunk, packet in zip(
            tensor.chunks, tensor.load_packets(name, checkpoint.tensors[name]), strict=True
        ):
            chunks.append({"load": chunk.load, "save": chunk.save, "words": len(chunk.elements)})
            places.append(zlib.compress(np.diff(chunk.elements, prepend=0).astype(_WORD).tobytes()))
            values.append(packet[len(chunk.load) :].tobytes())
        description["tensors"].append({"name": name, "shape": tensor.shape, "chunks": chunks})
    scaling = facts.get("scaling") or {"offset": [], "gain": []}
    stream = io.BytesIO()
    writer = SectionWriter(stream)
    try:
        for section in (
            _json(description),
            _json({"task": checkpoint.task, "settings": checkpoint.settings, "facts": facts}),
            np.array([scaling["offset"], scaling["gain"]], "<f8").tobytes(),
            *(packet.tobytes() for packet in compiled.boot),
            *places,
            _json({"learned": learned, "rate": rate}),
            *values,
        ):
            writer.write(section)
    except ModelFileError as error:
        raise InputError(str(error)) from None
    write_atomically(path, stream.getvalue())


def read_checkpoint(path: PathLike) -> Checkpoint:
    """The network in a .loom file of any engine version. Its facts gain `learned` and `rate`."""
    try:
        with Path(path).open("rb") as file:
            if Path(path).stat().st_size > MAX_FILE_BYTES:
                raise InputError(
                    f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a .loom file."
                )
            sections = SectionReader(file, str(path))
            try:
                return _read(sections)
            except (*MALFORMED, zlib.error):
                raise sections.damage() from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ModelFileError as error:
        raise InputError(str(error)) from None


def _json(value: Any) -> bytes:
    """With letters as they are: MicroPython cannot join the escapes of one beyond 16 bits."""
    return json.dumps(json.loads(to_json(value)), ensure_ascii=False).encode()


def _describe_call(network: "Network", seed: int, rate: float) -> dict[str, Any]:
    """Where a sample, its label, seed and rate go in a packet, for a firmware that knows no rule."""
    from spikeloom.rules.spike_bp import packets
    from spikeloom_overlay.isa import ONE

    if network.events:
        raise InputError(
            "A .loom file holds a network for pictures or features, not for events. Export a .nir."
        )
    predicting = packets.header(scores=True)
    packets.header(seed, rate)  # refuses a bad rate
    dark, lit = (
        packets.packet(network, np.full((1, *network.shape), level, np.uint8), head=predicting)
        for level in (0, 1)
    )
    edges = np.flatnonzero(np.diff(dark.view(np.uint8) != lit.view(np.uint8))) + 1
    first_seed = packets.sample_seed(seed, 0)
    learning = packets.header(0xFFFFFFFF, packets.MAX_RATE, scores=True)
    most_rate = round(packets.MAX_RATE * ONE)
    return {
        "words": len(dark),
        "predict_head": [*predicting, 1],
        "learn_head": [*learning, 1],
        "seed": {
            "word": learning.index(0xFFFFFFFF),
            "first": first_seed,
            "stride": (packets.sample_seed(seed, 1) - first_seed) % (1 << 32),
        },
        "rate": {"word": learning.index(most_rate), "one": ONE, "most": most_rate},
        "input_runs": [[start, end - start] for start, end in edges.reshape(-1, 2)],
        "label_word": len(dark) - 1,
        "reply_words": packets.reply_words(network, 1, scores=True),
    }


def _read(sections: SectionReader) -> Checkpoint:
    description, origin = json.loads(sections.read()), json.loads(sections.read())
    for _ in range(1 + description["boot_packets"]):  # the scaling is among the facts too
        sections.read()
    places = [[sections.read() for _ in tensor["chunks"]] for tensor in description["tensors"]]
    state = json.loads(sections.read())
    tensors = {
        str(tensor["name"]): _assemble(tensor["shape"], deflated, sections)
        for tensor, deflated in zip(description["tensors"], places, strict=True)
    }
    sections.finish()
    facts = origin["facts"] | {"learned": int(state["learned"]), "rate": float(state["rate"])}
    saved = Checkpoint(str(origin["task"]), dict(origin["settings"]), tensors, facts)
    check_network(saved)
    return saved


def _assemble(shape: list[int], deflated: list[bytes], sections: SectionReader) -> np.ndarray:
    """Sizes come from the words that the file really holds, so a false shape allocates nothing."""
    words = [np.frombuffer(sections.read(), _WORD) for _ in deflated]
    steps = (
        zlib.decompressobj().decompress(data, part.nbytes + 1)
        for data, part in zip(deflated, words, strict=True)
    )
    elements = np.concatenate([np.frombuffer(data, _WORD).cumsum() for data in steps])
    size = math.prod(map(int, shape))
    if size > len(elements) or not np.array_equal(np.unique(elements[elements != -1]), np.arange(size)):
        raise ValueError("the places do not cover the tensor")
    padded = np.zeros(size + 1, np.int32)
    padded[elements] = np.concatenate(words)
    return padded[:-1].reshape(shape)
