"""The runs that a sweep consists of, and what a worker does with one."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike
from spikeloom.core.settings import flattened, merged, parse_assignment, spelled
from spikeloom.data import kept
from spikeloom.runs import folder as layout
from spikeloom.workflows.catalog import TaskLike, find_task
from spikeloom.workflows.plan import make_plan
from spikeloom.workflows.training import resume, train

MAX_RUNS = 10_000
MAX_NAME = 60


@dataclass(frozen=True)
class Job:
    task: TaskLike
    name: str  # of its folder, inside the sweep's
    point: dict[str, Any]  # its value of each setting in the grid
    settings: dict[str, Any]
    meter: str
    report: bool
    replaces: bool = False  # an earlier run, which stays until this one has finished

    def run(self, folder: Path, device: str) -> None:
        """Train, or go on from where a worker that died had got to."""
        options: dict = {"device": device, "meter": self.meter, "report": self.report, "quiet": True}
        if ((folder / layout.REPLACEMENT if self.replaces else folder) / layout.CHECKPOINT).exists():
            resume(folder, task=self.task, **options)
        else:
            train(self.task, folder, overwrite=True, **options, **self.settings)


def parse_axis(text: str) -> tuple[str, list[Any]]:
    key, values = parse_assignment(text)
    return key, values if isinstance(values, list) else [value.strip() for value in values.split(",")]


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,10})\s*(?:(?:-|\.\.)\s*(\d{1,10})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not span:
            raise InputError(f"Cannot read the seeds {text!r}. Write them as 0-9 or 1,5,10-12.")
        if len(seeds) + len(span) > MAX_RUNS:
            raise InputError(f"A sweep has at most {MAX_RUNS:,} runs. Give fewer seeds.")
        seeds += span
    return seeds


def grid_points(
    task: TaskLike,
    grid: Mapping[str, Sequence[Any]],
    seeds: Sequence[int],
    settings: Mapping[str, Any],
    config: PathLike | None,
) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
    """The name, the place in the grid and the checked settings of each run."""
    if "seed" in {key.lower() for key in (*grid, *settings)}:
        raise InputError("Give a sweep's seeds with --seeds, as in --seeds 0-9.")
    for key, values in {**grid, "seeds": seeds}.items():
        if isinstance(values, str) or not len(values):
            raise InputError(f"The sweep needs a list of one or more values for {key}.")
    if (count := math.prod(map(len, [*grid.values(), seeds]))) > MAX_RUNS:
        raise InputError(f"This sweep has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    kind = find_task(task)
    keys = list(flattened(spelled(dict.fromkeys(grid, 0), kind.settings_type)))
    runs = {}
    for values in itertools.product(*grid.values()):
        point = spelled(dict(zip(keys, values, strict=True)), kind.settings_type)
        asked = merged(spelled(settings, kind.settings_type), point)
        for seed in seeds:
            full = make_plan(kind, asked | {"seed": seed}, config).settings.model_dump(mode="json")
            place = {key: kept.placeless(flattened(full)[key]) for key in keys}
            runs[f"{folder_name(place)}seed-{seed}"] = (place, full)
    return [(name, *run) for name, run in runs.items()]


def folder_name(point: Mapping[str, Any]) -> str:
    """A name that every file system takes. Where that loses something, a hash keeps names apart."""
    exact = ",".join(f"{key}={value}" for key, value in point.items())
    short = ",".join(f"{key}={PurePath(str(value)).name}" for key, value in point.items())
    safe = re.sub(r"[^a-z0-9=,._+-]+", "_", short.lower())[:MAX_NAME].rstrip(".")
    if safe != exact:
        safe += "-" + hashlib.sha256(exact.encode()).hexdigest()[:8]
    return f"{safe}/" if point else ""
