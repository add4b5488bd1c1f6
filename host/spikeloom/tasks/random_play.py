"""The baseline of the control tasks: the same episodes, played with no network."""

import math
from collections.abc import Sequence
from statistics import fmean, pvariance
from typing import Any


def against_random_play(name: str) -> dict[str, Any]:
    """The keywords of a `Score` whose baseline and margin are those that `compared` gives."""
    return {"baseline": f"random_{name}", "baseline_label": "random play", "margin": f"{name}_margin"}


def compared(name: str, learnt: Sequence[float], random: Sequence[float]) -> dict[str, float]:
    """Random play's mean over episodes, and what luck could add: two standard errors of the difference."""
    variance = sum(pvariance(map(float, each)) / len(each) for each in (learnt, random))
    return {f"random_{name}": fmean(random), f"{name}_margin": 2 * math.sqrt(variance)}
