"""Modelled energy: from the engine's counters, by a published board power or by a calibrated profile."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import tomli_w
from pydantic import Field

from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike, read_toml
from spikeloom.core.settings import Section, validated

Counters = Mapping[str, float]

# MLPerf Tiny v0.7 results, open/hls4ml-finn/results/pynq-z2/ic/CNV-W1A1/power/results.txt: the median of
# five windows on a PYNQ-Z2 that runs another accelerator. Nothing public gives more for this engine.
PUBLISHED_WATTS = 1.67
PUBLISHED_BOARD = "pynq-z2"


class Costs(Section):
    """Joules above idle for each count of a counter."""

    cycles: float = Field(ge=0)
    multiplies: float = Field(ge=0)
    row_reads: float = Field(ge=0)
    row_writes: float = Field(ge=0)
    spikes: float = Field(ge=0)


ACTIVITIES = tuple(Costs.model_fields)


class Profile(Section):
    """What `spikeloom energy calibrate` fitted on one board."""

    format: Literal[1]
    board: str
    rail: str
    lanes: int = Field(gt=0)
    clock_mhz: float = Field(gt=0)
    idle_watts: float = Field(gt=0)
    worst_misfit: float = Field(ge=0)  # over the calibration's workloads, as a share of their watts
    joules: Costs

    @classmethod
    def read(cls, path: PathLike) -> Self:
        try:
            return validated(cls, read_toml(path), where=str(path))
        except InputError as error:
            raise InputError(f"{error}\nA profile is written by `spikeloom energy calibrate`.") from error

    def toml(self) -> str:
        return tomli_w.dumps(self.model_dump())


class Model:
    """Energy with the engine never kept waiting."""

    def __init__(self, lanes: int, clock_mhz: float, profile: PathLike | None = None) -> None:
        self.profile = fitted = Profile.read(profile) if profile else None
        if fitted and fitted.lanes != lanes:
            raise InputError(
                f"{profile} was fitted on {fitted.lanes} lanes, and this device has {lanes}. "
                "Calibrate again, or leave --profile out."
            )
        self.board = fitted.board if fitted else PUBLISHED_BOARD
        self.rail = fitted.rail if fitted else "board supply"
        self.clock_mhz = fitted.clock_mhz if fitted else clock_mhz
        self.basis = f"engine time at {self.clock_mhz:g} MHz and " + (
            f"activity counts, by the profile {Path(profile).name} ({fitted.board}, {fitted.rail})"
            if fitted and profile
            else f"{PUBLISHED_WATTS} W, a PYNQ-Z2's power under another design in MLPerf Tiny v0.7"
        )

    def seconds(self, counters: Counters) -> float:
        return counters.get("cycles", 0) / (self.clock_mhz * 1e6)

    def above_idle_joules(self, counters: Counters) -> float | None:
        """None without a profile: the published figure does not say how much of it is idle."""
        if not self.profile:
            return None
        return sum(cost * counters.get(name, 0) for name, cost in self.profile.joules)

    def joules(self, counters: Counters) -> float:
        watts = self.profile.idle_watts if self.profile else PUBLISHED_WATTS
        return watts * self.seconds(counters) + (self.above_idle_joules(counters) or 0)
