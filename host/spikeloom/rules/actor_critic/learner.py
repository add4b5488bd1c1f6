"""The host's side of the actor-critic: schedules and packets. All arithmetic of learning is the engine's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikeloom.chip import Chip, aer_words
from spikeloom.lang import ONE, Program
from spikeloom.link import Device

from .neurons import CELL_THRESHOLD, Noise
from .placement import Placement, Shape
from .program import Tracer
from .settings import MOST_REWARD, ActorSettings, CriticSettings
from .synapses import RATE_ONE

Drives = tuple[np.ndarray, np.ndarray]  # cells, and the drive of each: 65,536 is a spike a tick
NO_DRIVES: Drives = np.zeros(0, int), np.zeros(0)


class Frame(NamedTuple):
    value: int
    error: int  # the TD error of the move into this frame
    spikes: list[int]  # of each actor, group by group


class ActorCritic:
    """One round trip starts an episode, and one runs a frame. Only the weights outlive an episode."""

    def __init__(self, device: Device, rule: CriticSettings, shape: Shape, discount: float) -> None:
        self.rule, self.shape = rule, shape
        self._place = Placement(shape, device.lanes)
        with Program(device.lanes) as program:
            Tracer(rule, self._place, discount)
        self.chip = Chip(device, program.compiled)

    def initial_tensors(self) -> dict[str, np.ndarray]:
        rule, shape = self.rule, self.shape
        tensors = {"critic": np.full(shape.cells, rule.critic_weight)}
        if isinstance(rule, ActorSettings):
            tensors["actors"] = np.full((shape.actors, shape.cells), rule.actor_weight)
        return tensors

    def start(self, rng: np.random.Generator, episode: int, *, learning: bool) -> None:
        """Begin an episode with fresh phases and noise, at that point of the schedules."""
        rule, rates, slow_noise = self.rule, [self.rule.critic_rate, 0.0], 0.0
        if isinstance(rule, ActorSettings):
            rates[1] = rule.actor_rate
            slow_noise = _annealed(rule.slow_noise, episode, rule.noise_halves_after)
        rounding_seed = rng.integers(1, 1 << 31)
        noise_seeds = rng.integers(-(1 << 23), 1 << 23, 1 + self.shape.groups) | 1
        headrooms = np.zeros(self._place.size, int)
        headrooms[self._place.addresses] = rng.integers(CELL_THRESHOLD, size=(self.shape.cells, 1))
        self.chip.call(
            "start",
            learning,
            [round(RATE_ONE * _annealed(rate, episode, rule.rates_halve_after)) for rate in rates],
            Noise.scale(slow_noise),
            rounding_seed * rule.stochastic_rounding,
            noise_seeds,
            headrooms,
        )

    def step(self, drives: Drives, reward: float = 0) -> Frame:
        """Run a frame, and learn from the reward for the move that led to it."""
        return self._step(reward, False, _events(self._place.addresses, drives))

    def finish(self, reward: float) -> Frame:
        """Learn from a move into a terminal state, whose value is 0. A time-out is no such state."""
        return self._step(reward, True, _events(self._place.addresses, NO_DRIVES))

    def course(self, ticks: Sequence[Drives]) -> np.ndarray:
        """For a moving shape: a frame's drives, tick by tick, in the form that `follow` takes."""
        cells = np.unique(np.concatenate([cells for cells, _ in ticks]))
        driven = _events(self._place.addresses, (cells, np.full(len(cells), ONE / 2)))
        return np.concatenate([driven, *(_events(self._place.slot_addresses, drives) for drives in ticks)])

    def follow(self, course: np.ndarray, reward: float = 0) -> Frame:
        return self._step(reward, False, course)

    def _step(self, reward: float, terminal: bool, events: np.ndarray) -> Frame:
        word = round(min(max(reward, -MOST_REWARD), MOST_REWARD))
        value, error, *spikes = self.chip.call("step", word, terminal, events).tolist()
        return Frame(value, error, spikes)


def _annealed(start: float, episode: int, halves_after: float | None) -> float:
    return start / (1 + episode / halves_after) if halves_after else start


def _events(addresses: np.ndarray, drives: Drives) -> np.ndarray:
    cells, strengths = drives
    return aer_words(addresses[cells], strengths[:, None] * (CELL_THRESHOLD / ONE))
