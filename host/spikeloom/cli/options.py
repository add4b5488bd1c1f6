"""The options that commands share, and how results are printed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from spikeloom.core.errors import InputError

if TYPE_CHECKING:
    from spikeloom.runs.folder import Run

DEVICE_HELP = "Where the engine runs: twin, rtl, tcp://HOST[:PORT] or serial://PORT."
METER_HELP = "The power meter: auto, none, hwmon, ina226:PORT?shunt=OHMS or module:Class."
NOT_SETTINGS = {
    "config",
    "device",
    "meter",
    "out",
    "overwrite",
    "profile",
    "quiet",
    "scheduler",
    "seeds",
    "workers",
}

Device = Annotated[str, Parameter(help=DEVICE_HELP)]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Repeated = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]
Assignments = Annotated[Repeated, Parameter(help="Any setting, as KEY=VALUE. Repeat it for more.")]
TaskFile = Annotated[str | None, Parameter(help="The Python file of a task that is not built in.")]


@Parameter(name="*", group=Group("Options of every task", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    out: Path | None = None
    """The run folder. Default: a new one under runs/."""
    seed: int | None = None
    """The same settings and seed give the same weights on every device. Default: 0."""
    recipe: str | None = None
    """The set of defaults: tuned, paper, or for images also fast. Default: tuned."""
    config: Path | None = None
    """A TOML file of settings, such as a run's config.toml."""
    set: Assignments = ()
    list_settings: Flag = False
    """Print every setting with its value and meaning, and do not train."""
    init: str | None = None
    """A run or a file with a trained network, to learn on from."""
    device: Device = "twin"
    meter: Annotated[str, Parameter(help=METER_HELP)] = "auto"
    profile: Path | None = None
    """A file from `spikeloom energy calibrate`, to model energy with."""
    checkpoint_seconds: float = 10.0
    """The time between checkpoints."""
    overwrite: Flag = False
    """Replace the run that the folder holds."""
    quiet: Flag = False
    """Show no progress."""

    def settings(self, task: str, **flags: Any) -> Any:
        """The settings that `train` would use."""
        from spikeloom.workflows.plan import make_plan

        return make_plan(task, self._given(flags), self.config).settings

    def train(self, task: str, **flags: Any) -> Run:
        """Train with these options and the task's own flags, of which None means not given."""
        from spikeloom.core.settings import describe_settings
        from spikeloom.workflows.training import train

        settings = self.settings(task, **flags)
        if self.list_settings:
            print(describe_settings(settings))
            raise SystemExit(0)
        run = train(
            task,
            self.out,
            device=self.device,
            meter=self.meter,
            profile=self.profile,
            overwrite=self.overwrite,
            quiet=self.quiet,
            checkpoint_seconds=self.checkpoint_seconds,
            **settings.model_dump(),
        )
        print_run(run)
        return run

    def _given(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        return given(self.set, seed=self.seed, recipe=self.recipe, init=self.init, **flags)


DEFAULTS = TrainOptions()


def given(assignments: tuple[str, ...], /, **flags: Any) -> dict[str, Any]:
    """The settings from --set, and from the flags that were used."""
    from spikeloom.core.settings import parse_assignment

    used = {key: value for key, value in flags.items() if value is not None}
    settings = dict(map(parse_assignment, assignments)) | used
    for key in settings.keys() & NOT_SETTINGS:
        raise InputError(f"{key} is no setting: it does not change what is learnt. Give it as --{key}.")
    return settings


def print_values(values: Mapping[str, Any]) -> None:
    width = max(map(len, values))
    for key, value in values.items():
        rounded = float(f"{value:.6g}") if isinstance(value, float) else value
        print(f"{key:<{width}}  {value if isinstance(value, str) else json.dumps(rounded)}")


def print_run(run: Run) -> None:
    from spikeloom.power import describe

    summary = run.summary
    values = {key: summary[key] for key in (*summary["results"], "backend", "weights_sha256")}
    if summary["energy"]:
        values["energy"] = describe(summary["energy"])
    print_values(values | {"run": str(run.path)})
