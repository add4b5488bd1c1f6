"""Writes and reads .loom files: a compiled classifier that a board runs on its own.

`spikeloom_fw.loom` describes the container. Reading does not need the rule's layout of rows.
"""

import io
import json
import math
import zlib
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from spikeloom.core.checkpoint import Checkpoint, to_json
from spikeloom.core.errors import InputError
from spikeloom.core.files import write_atomically
from spikeloom.data.preprocessing import FeaturePreprocessor, IntensityPreprocessor
from spikeloom.design.description import Description
from spikeloom.layers.packets import first_seed
from spikeloom.rules import Rule
from spikeloom_fw.errors import ModelFileError
from spikeloom_fw.loom import MALFORMED, PLAIN_FORMAT, TABLE_FORMAT, SectionReader, SectionWriter
from spikeloom_fw.packets import ENGINE_VERSION

MAX_FILE_BYTES = 64 << 20  # the engine's rows hold 1 MiB of words
_WORD = np.dtype("<i4")


def write(path: Path, saved: Checkpoint, rule: Rule) -> None:
    """Write a network for the board, which goes on from its count of samples, with its seed and rate."""
    compiled, model = rule.compiled, Description.read(saved.metadata)
    if not isinstance(preprocessor := model.preprocessor, IntensityPreprocessor | FeaturePreprocessor):
        raise InputError(
            "A .loom file holds a network for pictures or features, not for events. Export a .nir."
        )
    description: dict[str, Any] = {
        "engine": ENGINE_VERSION,
        "lanes": compiled.lanes,
        "classes": model.classes,
        "call": rule.packets.layout(first_seed(saved.settings.get("seed", 0))),
        "boot_packets": len(compiled.boot),
        "tensors": [],
    }
    places, values = [], []
    for name, tensor in compiled.tensors.items():
        chunks = []
        for chunk, packet in zip(tensor.chunks, tensor.load_packets(name, saved.tensors[name]), strict=True):
            chunks.append({"load": chunk.load, "save": chunk.save, "words": len(chunk.elements)})
            places.append(zlib.compress(np.diff(chunk.elements, prepend=0).astype(_WORD).tobytes()))
            values.append(packet[len(chunk.load) :].tobytes())
        description["tensors"].append({"name": name, "shape": tensor.shape, "chunks": chunks})
    if isinstance(preprocessor, FeaturePreprocessor):
        description |= {"categorical": preprocessor.table.categorical, "columns": preprocessor.table.names}
        scaling: Any = [
            (n, *ends) for n, feature in enumerate(preprocessor.features) for ends in feature.inputs
        ]
    else:
        scaling = astuple(preprocessor.scaling) if preprocessor.scaling else ()
    stream = io.BytesIO()
    writer = SectionWriter(stream, TABLE_FORMAT if "categorical" in description else PLAIN_FORMAT)
    try:
        for section in (
            _json(description),
            _json({"task": saved.task, "settings": saved.settings, "facts": saved.metadata}),
            np.array(scaling, "<f8").tobytes(),
            *(packet.tobytes() for packet in compiled.boot),
            *places,
            _json({"learned": model.learned, "rate": model.rate}),
            *values,
        ):
            writer.write(section)
    except ModelFileError as error:
        raise InputError(str(error)) from None
    write_atomically(path, stream.getvalue())


def read(path: Path) -> Checkpoint:
    """The network in a .loom file of any engine version."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_FILE_BYTES:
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


def _read(sections: SectionReader) -> Checkpoint:
    description, origin = json.loads(sections.read()), json.loads(sections.read())
    for _ in range(1 + description["boot_packets"]):  # the scaling is in the metadata too
        sections.read()
    places = [[sections.read() for _ in tensor["chunks"]] for tensor in description["tensors"]]
    state = json.loads(sections.read())
    tensors = {
        str(tensor["name"]): _assemble(tensor["shape"], deflated, sections)
        for tensor, deflated in zip(description["tensors"], places, strict=True)
    }
    sections.finish()
    metadata = origin["facts"] | {"learned": int(state["learned"]), "rate": float(state["rate"])}
    Description.read(metadata)
    return Checkpoint(str(origin["task"]), dict(origin["settings"]), tensors, metadata)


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
