"""Putting a task and its network on a device."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike
from spikeloom.core.settings import merged, nearest, spelled
from spikeloom.link import Device, connected
from spikeloom.runs.folder import INITIAL
from spikeloom.runs.task import Task
from spikeloom.workflows.catalog import TaskLike, find_task, task_of


@contextmanager
def open_task(
    run: PathLike,
    device: str | Device = "twin",
    *,
    task: TaskLike | None = None,
    learning: bool = True,
    untrained: bool = False,
    **changes: Any,
) -> Iterator[Task]:
    """A run's task, with its saved network loaded or, if `untrained`, the one that it started from."""
    path = Path(run)
    saved = Checkpoint.read(path)
    kind = find_task(task) if task else task_of(saved)
    changes = spelled(changes, kind.settings_type)
    for key in changes.keys() - {*kind.eval_settings, "seed"}:
        hint = nearest(key, [*kind.eval_settings, "seed"])
        raise InputError(f"A trained {kind.name} network cannot be scored with another {key}. {hint}")
    settings = kind.settings_from(merged(saved.settings, changes))
    origin: Checkpoint | None = saved
    if untrained:
        origin = Checkpoint.read(path / INITIAL) if settings.init else None
    with connected(device) as link:
        opened = kind(settings, link, origin, learning=learning)
        opened.prepare()
        load_network(opened, origin.tensors if origin else {})
        yield opened


def load_network(task: Task, trained: Mapping[str, np.ndarray]) -> None:
    """Load the task's initial tensors, with trained ones in their place where there are any."""
    held = task.chip.compiled.tensors
    kept = {name: values for name, values in trained.items() if name in held}
    if trained and not kept:
        raise InputError(
            f"The saved network has the tensors {', '.join(trained)}, "
            f"but these settings need {', '.join(held)}. Use the settings that it was trained with."
        )
    for name, values in kept.items():
        if np.shape(values) != held[name].shape:
            raise InputError(
                f"The saved network's {name} has the shape {np.shape(values)}, but these settings "
                f"need {held[name].shape}. Keep to its layers and its kind of data."
            )
    task.chip.load({**task.initial_tensors(), **kept})
