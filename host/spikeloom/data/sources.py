"""From what a user gives as `--data` or as an input to the reader for it."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike
from spikeloom.data import arrays, features, folders, idx, named, pictures
from spikeloom.data.samples import Splits


def existing(path: PathLike, hint: str = "Check the path.") -> Path:
    if not Path(path).exists():
        raise InputError(f"{path} does not exist. {hint}")
    return Path(path)


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(features.ENDINGS)


def find_splits(data: str, label: str | None = None, columns: list[str] | None = None) -> Splits:
    """Labelled pictures or features. `label` and `columns` are for tables, as in `read_features`."""
    hint = f"Give a folder, a file, or one of {', '.join(named.NAMES)}."
    path = named.fetch(data) if data in named.NAMES else existing(data, hint)
    read_table = partial(features.read_features, label=label, columns=columns)
    if path.is_dir():
        if splits := idx.find_splits(path):
            return splits
        tables = [
            file for file in sorted(path.iterdir()) if re.fullmatch(r"(?i)\w.*\.[ct]sv(\.gz)?", file.name)
        ]
        train, test = ([file for file in tables if word in file.name.lower()] for word in ("train", "test"))
        if len(train) == len(test) == 1 and not folders.subfolders(path):
            return Splits(partial(read_table, train[0]), partial(read_table, test[0]))
        return folders.find_splits(path, pictures.ENDINGS)
    if is_table(path):
        return Splits(partial(read_table, path))
    if path.suffix.lower() in (".npz", ".npy"):
        return arrays.find_splits(path)
    if idx.IDX_NAME.search(path.name):
        return Splits(partial(idx.read_pair, path))
    raise InputError(
        f"{path} is no data set. Give a folder of IDX files or of class folders, a .npz or a .csv."
    )


def read_values(path: Path) -> np.ndarray:
    """The samples of a NumPy or IDX file, without labels."""
    if path.suffix.lower() not in (".npz", ".npy"):
        return idx.read_idx(path)
    content = arrays.read_arrays(path)
    values = arrays.find(content, arrays.VALUE_NAMES, "", "test", "train")
    if values is None:
        raise InputError(f"{path} has the arrays {', '.join(content)}. Name the samples x.")
    return values
