"""The commands that work on any run."""

import json as json_module
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import spikeloom
from spikeloom.cli.options import (
    DEFAULTS,
    METER_HELP,
    Assignments,
    Device,
    Flag,
    TaskFile,
    TrainOptions,
    given,
    print_run,
    print_values,
)


def train_custom(file: str, /, *, options: TrainOptions = DEFAULTS, **settings: str) -> None:
    """Train a task of your own, from a Python file.

    Parameters
    ----------
    file
        FILE.py, which defines a subclass of spikeloom.Task; FILE.py:Class if it defines several.
    settings
        Any setting of the task, as --NAME VALUE.
    """
    options.train(file, **settings)


def resume(
    run: Path,
    /,
    *,
    device: str | None = None,
    meter: Annotated[str | None, Parameter(help=METER_HELP)] = None,
    profile: Path | None = None,
    data: str | None = None,
    task: TaskFile = None,
    checkpoint_seconds: float | None = None,
    quiet: Flag = False,
) -> None:
    """Continue an interrupted run. It ends with the weights and metrics of an unbroken one.

    Parameters
    ----------
    run
        The run folder.
    device
        Where to go on. Default: where the run last was.
    profile
        Where the run's energy profile is now, if it has moved.
    data
        Where the run's data is now, if it has moved.
    checkpoint_seconds
        The time between checkpoints. Default: as the run had it.
    quiet
        Show no progress.
    """
    print_run(
        spikeloom.resume(
            run,
            device=device,
            meter=meter,
            profile=profile,
            data=data,
            task=task,
            quiet=quiet,
            checkpoint_seconds=checkpoint_seconds,
        )
    )


def evaluate(
    run: Path,
    /,
    *,
    device: Device = "twin",
    set: Assignments = (),
    task: TaskFile = None,
    out: Path | None = None,
    overwrite: Flag = False,
    json: Flag = False,
    **settings: str,
) -> None:
    """Score a saved network, with learning off, on its own or other data, maze or track.

    Parameters
    ----------
    run
        A run folder, a saved model, or a .loom or .nir file. It is left as it is.
    out
        A folder for scores.json and trajectories.csv.
    overwrite
        Replace those files.
    json
        Print the scores as JSON.
    settings
        What to score on, as for `train`: --data, --limit, --maze, --scenario, --track, --seed and the like.
    """
    changes = given(set, **settings)
    scores = spikeloom.evaluate(run, device=device, task=task, out=out, overwrite=overwrite, **changes)
    if json:
        print(json_module.dumps(scores))
    else:
        print_values(scores)


def report(*runs: Path, out: Path | None = None) -> None:
    """Write a run's report.html, or compare several runs in one.

    Parameters
    ----------
    runs
        Run folders.
    out
        The file to write. Default: report.html in the first run's folder.
    """
    print(spikeloom.report(*runs, out=out))
