"""A run folder: what is in it, and who may write to it."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from spikeloom.core.checkpoint import FILE_NAME as CHECKPOINT
from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError
from spikeloom.core.files import PARTIAL_SUFFIX, PathLike, read_json
from spikeloom.runs.metrics import JOURNAL, METRICS, History, Mark, read_history

SUMMARY_FORMAT = 1

CONFIG = "config.toml"
INITIAL = "initial.safetensors"
REPORT = "report.html"
SUMMARY = "summary.json"
TRAJECTORIES = "trajectories.csv"
ENERGY_FILES = ("power.csv", "energy.csv", "energy.md")
RUN_FILES = (SUMMARY, REPORT, TRAJECTORIES, *ENERGY_FILES, CHECKPOINT, INITIAL, METRICS, JOURNAL, CONFIG)


class Run:
    """The run folder at `path`, for reading. In a notebook it displays its report."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not (self.path / CHECKPOINT).is_file():
            absent = "it is a file" if self.path.exists() else "there is no such folder"
            cause = f"it has no {CHECKPOINT}" if self.path.is_dir() else absent
            raise InputError(f"{self.path} is not a run folder: {cause}.")

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str | None:
        from spikeloom.reports.page import framed, render

        return framed(render([self])) if self.finished else None

    @property
    def finished(self) -> bool:
        """Whether it has its results."""
        return (self.path / SUMMARY).is_file()

    @property
    def checkpoint(self) -> Checkpoint:
        """The saved network, whose `tensors` are the weights."""
        return Checkpoint.read(self.path)

    def refuse_saved_network(self) -> None:
        """What `Classifier.save` writes is a checkpoint too, but has no learning to go on with or report."""
        if not self.checkpoint.progress:
            raise InputError(
                f"{self.path} is a saved network, not a run. Score it with eval, or learn on with --init."
            )

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting, as the run used it."""
        return self.checkpoint.settings

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The results in summary.json."""
        if not self.finished:
            self.refuse_saved_network()
            raise InputError(f"{self.path} has not finished. Continue it with: spikeloom resume {self.path}")
        way_out = f"Delete it, then run: spikeloom resume {self.path}"
        return read_json(self.path / SUMMARY, SUMMARY_FORMAT, way_out)

    @property
    def history(self) -> History:
        """The metrics up to the checkpoint, by column; an empty cell is NaN."""
        return read_history(self.path, Mark(*self.checkpoint.progress.get("metrics", ())))


def refuse_existing(folder: PathLike, overwrite: bool = False) -> None:
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder.")
    held = [name for name in RUN_FILES if (folder / name).exists()]
    if held and not overwrite:
        what = "a run" if CHECKPOINT in held else held[0]
        unfinished = METRICS in held and SUMMARY not in held
        way_on = f", or continue it with: spikeloom resume {folder}" if unfinished else "."
        raise InputError(f"{folder} already holds {what}. Choose another folder, or add --overwrite{way_on}")


def new_folder(name: str) -> Path:
    """Create the first of runs/NAME, runs/NAME-2, ... that does not exist."""
    for number in itertools.count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        if not folder.exists():
            break
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Hold a folder against other processes. The system frees it however this one ends."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing {folder}. Wait for it, or stop it first.") from error
    with lock:
        for leftover in folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield


def clear(folder: Path) -> None:
    """Delete what a run wrote, and nothing that the user put beside it."""
    try:
        pictures = [f"{Path(name).name}.png" for name in Run(folder).summary["pictures"]]
    except InputError:
        pictures = []
    for name in (*RUN_FILES, *pictures):
        (folder / name).unlink(missing_ok=True)
