"""The choices within Spike-BP, and the initial weights."""

from dataclasses import dataclass
from math import prod, sqrt
from typing import Literal

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom_overlay.isa import ONE, ROW_BITS

from .network import Network

MIN_SHIFT, MAX_SHIFT = 2, 12  # what the multiplier's 18-bit port can hold


@dataclass(frozen=True)
class Recipe:
    """The defaults are `tuned`. A learning rate is 2 ** -shift, before the schedule."""

    code: Literal["burst", "spread"] = "burst"  # an input's spikes fill the last steps, or spread over all
    hinge: bool = True  # an output beyond its target has no error
    dead_zone: float = 1 / 8  # a sample with no larger error is not learnt from
    wide_gate: bool = True  # errors reach neurons with 0 < V too, and none that are saturated
    jitter: float = 0.7  # the chance that a picture moves by -1, 0 or 1 pixels on each axis
    wide_jitter: bool = False  # some pictures move by 2 pixels
    learn_leaks: bool = True
    first_shift: float = 6
    hidden_shift: float = 7
    output_shift: float = 6
    first_sigma: float = 0.04  # of the initial weights, in thresholds

    def __post_init__(self) -> None:
        if not all(
            MIN_SHIFT <= s <= MAX_SHIFT for s in (self.first_shift, self.hidden_shift, self.output_shift)
        ):
            raise InputError(f"A learning rate's shift lies between {MIN_SHIFT} and {MAX_SHIFT}.")


TUNED = Recipe()
FAST = Recipe(dead_zone=0.3, wide_jitter=True)  # for 128 hidden neurons, 2 steps and 240 epochs
PAPER = Recipe(code="spread", hinge=False, dead_zone=0, wide_gate=False, jitter=0)


def scheduled_rate(progress: float) -> float:
    """The share of the learning rate in use: it halves at 50, 70, 80 and 90 % of the run."""
    return 0.5 ** sum(progress >= point for point in (0.5, 0.7, 0.8, 0.9))


def initial_tensors(network: Network, recipe: Recipe, seed: int) -> dict[str, np.ndarray]:
    generator, tensors = np.random.default_rng(seed), {}
    for name, shape in network.tensor_shapes.items():
        fan_in = prod(shape[:-1])
        if name.endswith("leaks"):
            sigma = 0.0
        elif name == "hidden1.weights":
            sigma = recipe.first_sigma
        elif name == "output.weights":
            sigma = 0.01 if network.layers[-1].kernel else 0.05
        else:
            sigma = sqrt(2 / fan_in)
        limit = (1 << ROW_BITS - 1) - 1
        tensors[name] = np.rint(generator.normal(0, sigma * ONE, shape)).clip(-limit, limit).astype(np.int32)
    return tensors
