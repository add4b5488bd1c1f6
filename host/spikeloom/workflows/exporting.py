"""A trained classifier as a file: .loom for a board on its own, .nir for other tools."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.files import PathLike
from spikeloom.core.progress import quietly, say
from spikeloom.tasks.classifying import design
from spikeloom_fw.packets import LANES

PRIVATE_SETTINGS = ("data", "test_data", "init")  # paths on this PC


def export(
    run: PathLike,
    file: PathLike,
    *,
    data: PathLike | None = None,
    lanes: int = LANES,
    overwrite: bool = False,
) -> dict[str, float]:
    """Write the file. For .nir, returns the accuracy before and after the conversion.

    That is taken on `data`, or else on the run's own if it is still there.
    """
    path = Path(file)
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot tell which format {path} should have. End its name in .loom or .nir.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or give --overwrite.")
    WRITERS[path.suffix.lower()](path, Checkpoint.read(run), lanes)
    if path.suffix.lower() == ".loom":
        return {}
    try:
        return _accuracies(run, path, data)
    except SpikeloomError as error:
        if data:
            raise
        say(f"The conversion has not been scored. {error}")
        return {}


def _accuracies(run: PathLike, path: Path, data: PathLike | None) -> dict[str, float]:
    from spikeloom.tasks.classifying.task import ClassifyingTask
    from spikeloom.workflows.opening import open_task

    changes: dict = {"data": data} if data else {}
    with quietly(), open_task(run, learning=False, **changes) as task:
        assert isinstance(task, ClassifyingTask)
        return {
            "engine_accuracy": task.test.accuracy(),
            "nir_accuracy": task.nir_accuracy(path),
            "nir_accuracy_if_reset_subtracts": task.nir_accuracy(path, subtract=True),
        }


def _portable(saved: Checkpoint) -> Checkpoint:
    settings = {key: value for key, value in saved.settings.items() if key not in PRIVATE_SETTINGS}
    facts = {key: value for key, value in saved.facts.items() if key != "nir"}
    return replace(saved, settings=settings, facts=facts)


def _write_loom(path: Path, saved: Checkpoint, lanes: int) -> None:
    from spikeloom.formats.loom import write_loom

    settings, rule = design.saved_rule(saved, lanes, "The run")
    learned, rate = saved.facts.get("learned", 0), saved.facts.get("rate", settings.rate)
    write_loom(path, _portable(saved), rule, seed=settings.seed, learned=learned, rate=rate)


def _write_nir(path: Path, saved: Checkpoint, lanes: int) -> None:
    from spikeloom.formats.nir.exporting import write_nir

    write_nir(path, _portable(saved), design.saved_rule(saved, lanes, "The run")[1].network)


WRITERS: dict[str, Callable[[Path, Checkpoint, int], None]] = {".loom": _write_loom, ".nir": _write_nir}
