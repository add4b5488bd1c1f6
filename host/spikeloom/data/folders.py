"""Data sets kept as files in folders: one folder a class, perhaps under `train` and `test`."""

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.core.progress import say
from spikeloom.data.samples import Samples, Splits, natural_order

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")  # the first that exists is the test split


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def subfolders(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name))
    return sorted(found, key=lambda path: (natural_order(path.name), path.name))


def files_under(folder: Path, endings: Collection[str]) -> list[str]:
    """Files at any depth with one of these endings in any letter case, in the same order on every system."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        wanted = (name for name in sorted(names) if name.lower().endswith(tuple(endings)))
        found += [
            f"{parent}{os.sep}{name}" for name in sorted(wanted, key=natural_order) if not _is_hidden(name)
        ]
    return found


def class_folders(folder: Path, endings: Collection[str]) -> Samples:
    """Samples whose items are the paths of the files."""
    files = {path.name: files_under(path, endings) for path in subfolders(folder)}
    if not any(files.values()):
        raise InputError(
            f"{folder} has no class folders with files ending in {', '.join(endings)}.\n"
            "Make a folder for each class. Pictures are for `train images`, recordings for `train events`."
        )
    if empty := [name for name, paths in files.items() if not paths]:
        say(f"Passing over folders with no samples: {', '.join(empty[:8])}.")
    paths = np.array([path for paths in files.values() for path in paths], object)
    return Samples.labelled(paths, [name for name, paths in files.items() for _ in paths], folder)


def find_splits(folder: Path, endings: Collection[str]) -> Splits:
    inner = subfolders(folder)
    if len(inner) == 1 and subfolders(inner[0]):  # as an archive unpacks
        return find_splits(inner[0], endings)
    # A class may be called "train" too, but then it holds files and no folders.
    splits = {path.name.lower(): path for path in inner if subfolders(path)}
    train, test = (
        next((partial(class_folders, splits[name], endings) for name in names if name in splits), None)
        for names in (TRAIN_NAMES, TEST_NAMES)
    )
    return Splits(train, test) if train else Splits(partial(class_folders, folder, endings))
