"""Turns a Gymnasium observation into the responses of place cells."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from spikeloom.core.errors import InputError
from spikeloom.worlds.place_cells import PlaceCells

MAX_DIMENSIONS = 8
MAX_STATES = 4096
MAX_ACTIONS = 10
MAX_CELLS_PER_AXIS = 14
CELL_BUDGET = 1024


def describe_spaces(observations: Space, actions: Space) -> dict[str, Any]:
    """What a network needs to know of two spaces, as JSON; or an error that names the one it cannot serve."""
    if not isinstance(actions, Discrete) or not 2 <= actions.n <= MAX_ACTIONS:
        raise InputError(
            f"The action space {actions!s:.80} is not supported: it must be Discrete, with 2 to "
            f"{MAX_ACTIONS} actions. gymnasium.wrappers.TransformAction can map such a space to yours."
        )
    described: dict[str, Any] = {"actions": [int(actions.n), int(actions.start)]}
    if isinstance(observations, Discrete) and observations.n <= MAX_STATES:
        return described | {"states": [int(observations.n), int(observations.start)]}
    if isinstance(observations, Box) and 1 <= math.prod(observations.shape) <= MAX_DIMENSIONS:
        return described | {"dimensions": math.prod(observations.shape)}
    raise InputError(
        f"The observation space {observations!s:.80} is not supported: it must be a Box of up to "
        f"{MAX_DIMENSIONS} numbers, or Discrete with up to {MAX_STATES:,} states. "
        "gymnasium.wrappers.TransformObservation can map yours to one."
    )


def _numbers(observation: Any) -> np.ndarray:
    try:
        return np.array(observation, np.float64).ravel()
    except (TypeError, ValueError):  # such as the pair that `reset` returns
        return np.empty(0)


class StateCoding:
    """A cell for each state of a Discrete space."""

    def __init__(self, states: int, first: int) -> None:
        self.states, self.first = states, first
        self.cells = PlaceCells((states,), (0.0,), (1.0,), "triangular")

    def read(self, observation: Any) -> np.ndarray:
        state = _numbers(observation) - self.first
        if len(state) != 1 or not (state[0].is_integer() and 0 <= state[0] < self.states):
            raise InputError(f"The observation {observation!r:.60} is not one of the space's states.")
        return state

    def place(self, reading: np.ndarray, survey: "Survey") -> np.ndarray:
        return reading


class BoxCoding:
    """A grid over standardised numbers, squashed into (-1, 1) so that no bounds are needed."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        side = max(n for n in range(2, MAX_CELLS_PER_AXIS + 1) if n**dimensions <= CELL_BUDGET)
        counts, first, spacing = (side,) * dimensions, (-1.0,) * dimensions, (2 / (side - 1),) * dimensions
        self.cells = PlaceCells(counts, first, spacing, "triangular")

    def read(self, observation: Any) -> np.ndarray:
        reading = _numbers(observation)
        if len(reading) != self.dimensions or not math.isfinite(reading.sum()):
            raise InputError(f"The observation {observation!r:.60} is not {self.dimensions} finite numbers.")
        return reading

    def place(self, reading: np.ndarray, survey: "Survey") -> np.ndarray:
        standard = (reading - survey.mean) / survey.spread
        return standard / (1 + np.abs(standard))


@dataclass
class Survey:
    """What random play has shown of an environment: how its observations spread and its returns reach."""

    steps: int = 0
    episodes: int = 0
    mean: np.ndarray = field(default_factory=lambda: np.zeros(1))
    squares: np.ndarray = field(default_factory=lambda: np.zeros(1))  # of the distances from the mean
    best_return: float = 0.0  # the largest discounted return from any step, of either sign
    rewards: list[float] = field(default_factory=list)  # of the episode under way

    def __post_init__(self) -> None:
        self.mean, self.squares = np.asarray(self.mean), np.asarray(self.squares)

    def add(self, reading: np.ndarray, reward: float) -> None:
        self.steps += 1
        away = reading - self.mean
        self.mean = self.mean + away / self.steps
        self.squares = self.squares + away * (reading - self.mean)
        self.rewards.append(reward)

    def end_episode(self, discount: float) -> None:
        onward = 0.0
        while self.rewards:
            onward = self.rewards.pop() + discount * onward
            self.best_return = max(self.best_return, abs(onward))
        self.episodes += 1

    @property
    def spread(self) -> np.ndarray:
        """Two standard deviations; 1 for a number that never changed."""
        return np.where(self.squares > 0, 2 * np.sqrt(self.squares / max(self.steps, 1)), 1.0)
