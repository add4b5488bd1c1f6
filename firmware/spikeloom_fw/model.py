"""A classifier that learns on the board, with no PC."""

import json
import os
import struct

from . import board
from .driver import Driver
from .errors import FirmwareError, ModelFileError
from .lock import EngineLock, board_lock_path
from .loom import MALFORMED, MAX_SECTION_BYTES, SectionReader, SectionWriter
from .packets import ENGINE_VERSION, OLDEST_PROGRAM_VERSION
from .port import Port
from .samples import SamplePacket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _packet(words: "list[int]") -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


class Model:
    """Loads the .loom file at `path` onto the engine, and holds the engine until `close`.

    `port` is a port that you opened and will close; by default it is the deployed overlay's.
    """

    def __init__(self, path: "Any", port: "Port | None" = None) -> None:
        self.path = str(path)
        is_shared = port is None or (port.backend == "board" and port.needs_lock)
        self._lock = EngineLock(board_lock_path() if is_shared else None)
        self._own_port: Port | None = None
        self._driver: Driver | None = None
        try:
            file = open(self.path, "rb")  # noqa: SIM115 - the `with` is below
        except OSError as error:
            raise ModelFileError(f"Cannot read {self.path} ({error}).") from None
        with file:
            try:
                sections = SectionReader(file, self.path)
                description = self._read_description(sections)
                self._claim(port, description["lanes"])
                self._load(sections, description["boot_packets"])
            except BaseException:
                self.close()
                raise

    @property
    def rate(self) -> float:
        """A factor on the learning rates that the model was trained with; 0 stops learning."""
        return self._rate

    @rate.setter
    def rate(self, rate: float) -> None:
        self._rate_word = self._sample.rate_word(rate)
        self._rate = float(rate)

    def learn(self, sample: "Any", label: "Any") -> "Any":
        """Learn one `sample` with its `label`. Returns the class that it was given before learning."""
        if label not in self.classes:
            raise ValueError(f"{label!r} is not one of this model's classes: {self.classes}.")
        if self._rate_word:
            self._sample.address_to_learning(self.classes.index(label), self.learned, self._rate_word)
        else:
            self._sample.address_to_predicting()
        guess = self._classify(sample)
        self.learned += 1
        return guess

    def predict(self, sample: "Any") -> "Any":
        """The class of one `sample`."""
        self._sample.address_to_predicting()
        return self._classify(sample)

    def save(self, path: "Any" = None) -> None:
        """Write the model to `path`, or over its own file. A crash or full card leaves the old one whole."""
        path = self.path if path is None else str(path)
        partial = path + ".partial"  # one name, so that power cuts do not pile them up
        try:
            with open(partial, "wb") as file:
                self._write(SectionWriter(file, self._format))
                file.flush()  # MicroPython's also syncs
                if hasattr(os, "fsync"):
                    os.fsync(file.fileno())
            getattr(os, "replace", os.rename)(partial, path)
        except OSError as error:
            raise ModelFileError(f"Cannot save {path} ({error}). Any earlier file is unchanged.") from None
        finally:
            try:
                os.remove(partial)
            except OSError:
                pass

    def close(self) -> None:
        """Give the engine back. What was not saved is lost."""
        self._driver = None
        if self._own_port:
            self._own_port.close()
            self._own_port = None
        self._lock.release()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_description(self, sections: SectionReader) -> "dict[str, int]":
        self._format = sections.format
        self._unchanging = [sections.read() for _ in range(3)]
        try:
            description = json.loads(self._unchanging[0])
            if description["engine"] not in range(OLDEST_PROGRAM_VERSION, ENGINE_VERSION + 1):
                raise self._misfit(f"engine version {description['engine']}", ENGINE_VERSION)
            call = description["call"]
            if call["words"] > MAX_SECTION_BYTES // 4:
                raise sections.damage()
            self.classes = list(description["classes"])
            self._scores = f"<{len(self.classes)}i"
            self._reply_words = int(call["reply_words"])
            self._sample = SamplePacket(call, self._unchanging[2], description.get("categorical"))
            self.columns = description.get("columns")  # the names of a table's features, in a sample's order
            self.inputs = self._sample.inputs
            self._chunks = [
                (_packet(chunk["load"]), _packet(chunk["save"]), int(chunk["words"]))
                for tensor in description["tensors"]
                for chunk in tensor["chunks"]
            ]
            return {key: int(description[key]) for key in ("lanes", "boot_packets")}
        except MALFORMED:
            raise sections.damage() from None

    def _claim(self, port: "Port | None", lanes: int) -> None:
        self._lock.acquire()  # first, since opening the port may load the bitstream
        if port is None:
            port = self._own_port = board.open_port(board.read_settings())
        if port.lanes != lanes:
            raise self._misfit(f"{lanes} lanes", port.lanes)
        self._driver = Driver(port)
        port.reset()

    def _misfit(self, needed: str, found: int) -> ModelFileError:
        return ModelFileError(
            f"{self.path} is for {needed}, and this engine has {found}. Export it again on the PC, with the "
            f"release that this board was deployed from: `spikeloom export {self.path} NEW.loom`."
        )

    def _load(self, sections: SectionReader, boot_packets: int) -> None:
        for _ in range(boot_packets):
            self._unchanging.append(sections.read())
            self._call(self._unchanging[-1], 0)
        self._unchanging += [sections.read() for _ in self._chunks]
        try:
            state = json.loads(sections.read())
            self.learned, self.rate = int(state["learned"]), state["rate"]
        except MALFORMED:
            raise sections.damage() from None
        for load, _, _ in self._chunks:  # a chunk at a time, which suits MicroPython's small heap
            self._call(load + sections.read(), 0)
        sections.finish()

    def _write(self, sections: SectionWriter) -> None:
        for section in self._unchanging:
            sections.write(section)
        sections.write(json.dumps({"learned": self.learned, "rate": self._rate}).encode())
        for _, save, words in self._chunks:
            sections.write(self._call(save, words))

    def _classify(self, sample: "Any") -> "Any":
        self._sample.fill(sample)
        reply = self._call(self._sample.view, self._reply_words)
        if not 0 < 4 * len(self.classes) <= len(reply):
            raise ModelFileError(
                f"The program in {self.path} gives no score for each class. Export it again."
            )
        scores = struct.unpack_from(self._scores, reply)
        return self.classes[scores.index(max(scores))]

    def _call(self, packet: "bytes | memoryview", reply_words: int) -> memoryview:
        if not self._driver:
            raise FirmwareError("This model has been closed.")
        return self._driver.call(memoryview(packet), reply_words)
