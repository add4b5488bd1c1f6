"""NumPy data: `.npz` and `.npy` files, and arrays given from Python."""

import io
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.data import kept, limits
from spikeloom.data.samples import Samples, Splits

VALUE_NAMES = ("x", "images", "data", "features", "inputs", "arr_0")
LABEL_NAMES = ("y", "labels", "label", "target", "targets", "arr_1")
DAMAGE = (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Every array of the file, by its name in lower case. Pickled objects are refused."""
    try:
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return {"x": content}
        with content:
            size = sum(member.file_size for member in content.zip.infolist())
            limits.check(size, limits.DATA_BYTES, f"Bytes in {path}", "Split the data.")
            return {name.lower(): np.asarray(content[name]) for name in content.files}
    except InputError:
        raise
    except DAMAGE as error:
        cause = "it holds Python objects, or is no NumPy file" if "pickle" in str(error) else error
        raise InputError(f"Cannot read {path}: {cause}. Save plain arrays with numpy.savez.") from None


def find(arrays: Mapping[str, np.ndarray], names: tuple[str, ...], *splits: str) -> np.ndarray | None:
    """The array called, for example, `x_train`, `train_x` or (for the split "") `x`."""
    spellings = (
        f"{a}_{b}".strip("_") for split in splits for n in names for a, b in ((n, split), (split, n))
    )
    return next((arrays[name] for name in spellings if name in arrays), None)


def find_splits(path: Path) -> Splits:
    arrays = read_arrays(path)

    def part(*splits: str) -> Samples:
        values, labels = find(arrays, VALUE_NAMES, *splits), find(arrays, LABEL_NAMES, *splits)
        if values is None or labels is None:
            raise InputError(
                f"{path} has the arrays {', '.join(arrays)}. "
                "Name them x and y, or x_train, y_train, x_test and y_test."
            )
        return Samples.labelled(numeric(values, path), labels, path)

    has_test = find(arrays, VALUE_NAMES, "test", "val") is not None
    return Splits(lambda: part("train", "", "test"), (lambda: part("test", "val")) if has_test else None)


def read_values(path: Path) -> np.ndarray:
    """The samples of a file, without labels."""
    content = read_arrays(path)
    if (values := find(content, VALUE_NAMES, "", "test", "train")) is None:
        raise InputError(f"{path} has the arrays {', '.join(content)}. Name the samples x.")
    return values


def numeric(values: np.ndarray, where: object) -> np.ndarray:
    """Checks that these are rows of features or pictures, and all finite."""
    if values.dtype.kind not in "buif" or not 2 <= values.ndim <= 4 or 0 in values.shape[1:]:
        raise InputError(
            f"{where} holds {values.dtype} of shape {values.shape}. Give numbers, as (samples, features), "
            "(samples, height, width) or (samples, height, width, channels)."
        )
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        sample = np.isfinite(values).reshape(len(values), -1).all(axis=1).argmin()
        raise InputError(f"{where}: sample {sample} holds NaN or infinity. Fill it in or leave it out.")
    return values.view(np.uint8) if values.dtype == bool else values


def keep(arrays: Mapping[str, Any]) -> str:
    """Save arrays to a temporary file, which a run then takes with it."""
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    plain = {name: array.astype(str) if array.dtype == object else array for name, array in plain.items()}
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **plain)
    return kept.save(content.getvalue())


def keep_pairs(data: Any) -> str:
    """`(x, y)`, Keras's `((x, y), (x_test, y_test))`, or a mapping with the names that `.npz` files use."""
    try:
        if isinstance(data, Mapping):
            return keep(data)
        first, second = data
        if isinstance(first, tuple):
            return keep(dict(zip(("x_train", "y_train", "x_test", "y_test"), (*first, *second), strict=True)))
        return keep({"x": first, "y": second})
    except (TypeError, ValueError):
        raise InputError(
            "data must be a name, a path, arrays (x, y) or ((x, y), (x_test, y_test))."
        ) from None
