"""IDX files, the format of MNIST: a type, a shape, then big-endian values."""

import math
import re
from functools import partial
from pathlib import Path

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.data import limits
from spikeloom.data.files import opened, read_up_to
from spikeloom.data.samples import Samples, Splits

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MOST_AXES = 4
IDX_NAME = re.compile(r"idx\d|ubyte|\.idx", re.IGNORECASE)
ROLE = re.compile(r"(train|t10k|test).*(images|labels)", re.IGNORECASE)


def read_idx(path: Path) -> np.ndarray:
    with opened(path) as stream:
        magic = stream.read(4)
        if len(magic) < 4 or any(magic[:2]) or magic[2] not in TYPES or not 1 <= magic[3] <= MOST_AXES:
            raise InputError(
                f"{path} is not an IDX file: it starts with {magic!r}. Check or download it again."
            )
        header = stream.read(4 * magic[3])
        if len(header) < 4 * magic[3]:
            raise InputError(f"{path} is truncated inside its header. Copy or download it again.")
        shape, dtype = np.frombuffer(header, ">u4").tolist(), np.dtype(TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        limits.check(size, limits.DATA_BYTES, f"Bytes in {path}", "Split the data, or check the file.")
        if not size:
            raise InputError(f"{path} is empty: its shape is {tuple(shape)}.")
        content = read_up_to(stream, size + 1)
    if len(content) != size:
        fault = f"truncated: it holds {len(content):,} of" if len(content) < size else "longer than"
        raise InputError(f"{path} is {fault} the {size:,} bytes in its header. Copy or download it again.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def read_pair(images: Path) -> Samples:
    """An images file, with the labels file that is named like it."""
    wanted = _stem(images).replace("images", "labels")
    labels = [path for path in _idx_files(images.parent) if _stem(path) == wanted and path != images]
    if not labels or "images" not in _stem(images):
        raise InputError(
            f"The labels of {images} are missing. Name the two files alike, such as "
            "train-images-idx3-ubyte and train-labels-idx1-ubyte, in one folder."
        )
    return Samples.labelled(read_idx(images), read_idx(labels[0]), images)


def find_splits(folder: Path) -> Splits | None:
    """The IDX data set in a folder, if it has one."""
    found: dict[tuple[str, str], Path] = {}
    for path in _idx_files(folder):
        if role := ROLE.search(path.name.lower()):
            first = found.setdefault(("train" if role[1] == "train" else "test", role[2]), path)
            if _stem(first) != _stem(path):
                raise InputError(f"{folder} has both {first.name} and {path.name}. Keep one data set in it.")
    for split, _ in found:
        if (split, "images") not in found:
            labels = found[split, "labels"]
            raise InputError(f"The images of {labels} are missing. Put their IDX file beside it.")
    readers = [
        partial(read_pair, found[split, "images"])
        for split in ("train", "test")
        if (split, "images") in found
    ]
    return Splits(*readers) if readers else None


def _idx_files(folder: Path) -> list[Path]:
    """Sorted so that an unpacked file, which is quicker to read, comes before its archive."""
    paths = (path for path in folder.iterdir() if IDX_NAME.search(path.name) and path.name[0] != ".")
    return sorted(path for path in paths if path.is_file())


def _stem(path: Path) -> str:
    return IDX_NAME.split(path.name.lower())[0].rstrip("-._")
