"""The readers of files that hold many samples, in one table by the end of the file's name."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.data import arrays, features, idx
from spikeloom.data.samples import Splits


class Expected(NamedTuple):
    """What a table's reader is told of the network."""

    label: str | None = None  # the name or number of the column of classes
    columns: list[str] | None = None  # the features that it learnt from
    inputs: int = 0


class Reader(NamedTuple):
    splits: Callable[[Path, Expected], Splits]  # labelled samples, to learn from or to score
    values: Callable[[Path, Expected], np.ndarray]  # samples alone, to classify


TABLE = Reader(
    lambda path, known: Splits(lambda: features.read_features(path, known.label, known.columns)),
    lambda path, known: features.read_unlabelled(path, known.inputs, known.label, known.columns),
)
READERS = {
    r"\.(csv|tsv|txt|data|[ct]sv\.gz)": TABLE,
    r"\.np[yz]": Reader(lambda path, _: arrays.find_splits(path), lambda path, _: arrays.read_values(path)),
    rf"({idx.IDX_NAME.pattern}).*": Reader(
        lambda path, _: Splits(lambda: idx.read_pair(path)), lambda path, _: idx.read_idx(path)
    ),
}


def reader_of(path: Path) -> Reader:
    for ending, reader in READERS.items():
        if re.search(rf"(?:{ending})\Z", path.name, re.IGNORECASE):
            return reader
    raise InputError(
        f"{path} is no data set. Give a folder of IDX files or of class folders, a .npz or a .csv."
    )
