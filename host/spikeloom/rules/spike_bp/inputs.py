"""How a sample's spikes get from the packet into planes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from spikeloom.lang import Array, Constant, Events, Number, Planes, Scalar, input_events, mix, read, walk
from spikeloom_overlay.isa import WORD_CELLS

from .geometry import Grid, Placement, input_grid, round_up
from .network import Network
from .recipe import Recipe

_MOVES = list(product(range(-2, 3), repeat=2))
NEAR = [(dy, dx) for dy, dx in _MOVES if 0 < dy**2 + dx**2 <= 2]
FAR = [(dy, dx) for dy, dx in _MOVES if 2 < dy**2 + dx**2 <= 5]


@dataclass(frozen=True)
class Plan:
    """How much program and plane memory to spend on speed."""

    unroll_tiles: bool = True
    unroll_steps: bool = True
    overlap: bool = True  # encode the next picture during this one


@dataclass
class Spikes:
    """A plane for each step. With `changes`, each holds its step's spikes minus those of the step before."""

    planes: Planes
    pitch: int
    start: Number | int = 0
    changes: bool = False

    def window(self, at: Number | int, reader: Placement) -> Events:
        return self.planes.scan(at, reader.length, reader.lines, reader.source.line * reader.source.depth)


def jitter_table(grid: Grid, recipe: Recipe, lanes: int) -> np.ndarray:
    """Equally likely moves, in cells. The first is no move, for the seed 0 that inference uses."""
    each_near = lanes * recipe.jitter / 9
    moves = NEAR * round(each_near) + FAR * round(each_near / 5 * recipe.wide_jitter)
    table = [(dy * grid.line + dx) * grid.depth for dy, dx in moves[: lanes - 1 if grid.margin else 0]]
    return np.pad(np.array(table, int), (lanes - len(table), 0))


class Pictures:
    """Bytes, rate-coded by the encoder. Jitter is an offset into planes that have empty margins."""

    def __init__(self, network: Network, recipe: Recipe, plan: Plan, lanes: int) -> None:
        self.steps, self.burst, self.overlap = network.steps, recipe.code == "burst", plan.overlap
        self.grid = input_grid(network)
        self.moves, self.margin = Constant(jitter_table(self.grid, recipe, lanes)), self.grid.margin
        self.pitch = self.grid.pitch + self.margin
        self.size = self.steps * self.pitch + self.margin  # of a buffer
        self.planes = Planes(self.size * (2 if plan.overlap else 1))

    def open(self, count: Number, seed: Number) -> None:
        """Before the first of `count` samples."""
        self.left, self.buffer, self.next_start = Scalar(count), Scalar(self.margin), Scalar()
        self.inputs = Scalar(self.grid.cells & -count >> 31)
        self.prefetch(seed)
        self.look_ahead(seed)

    def take(self, seed: Number) -> tuple[Spikes, Number]:
        """This sample's spikes and label."""
        if not self.overlap:
            self._encode(seed)
        return Spikes(self.planes, self.pitch, Scalar(self.next_start), changes=True), read()

    def prefetch(self, next_seed: Number) -> None:
        """Once this sample has written its last spikes, since that would wait for the encoder."""
        if self.overlap:
            self._encode(next_seed)

    def look_ahead(self, next_seed: Number) -> None:
        """Addresses for the next sample, worked out during this one's waits."""
        self.next_start.set(self.buffer + self.moves[0].at(mix(next_seed)).scalar)
        if self.overlap:
            self.buffer.set(self.buffer ^ (self.margin ^ self.margin + self.size))
            self.left -= 1
            self.inputs.set(self.grid.cells & -self.left >> 31)

    def _encode(self, seed: Number) -> None:
        self.planes.encode(
            self.buffer, self.inputs, self.steps, self.pitch, seed, burst=self.burst, changes=True
        )


class Recordings:
    """AER words, a list for each step. They pass through the lanes into planes, to be scanned often."""

    def __init__(self, network: Network, recipe: Recipe, plan: Plan, lanes: int) -> None:
        self.steps, self.plan, self.lanes, self.cells = network.steps, plan, lanes, input_grid(network).cells
        self.pitch = round_up(self.cells, max(lanes, WORD_CELLS))
        self.arrived, self.planes = Array(self.cells), Planes(self.steps * self.pitch)

    def take(self, seed: Number) -> tuple[Spikes, Number]:
        rows = self.arrived
        for (plane,) in walk(self.steps, (0, self.pitch)):
            rows.clear()
            rows.scatter(input_events(self.cells))
            unroll = self.plan.unroll_tiles and len(rows) <= 24
            for row, cell in walk(len(rows), (0, 1), (plane, self.lanes), unroll=unroll):
                self.planes.write(cell, rows[row] > 0)
        return Spikes(self.planes, self.pitch), read()

    def open(self, count: Number, seed: Number) -> None:
        """Nothing is read ahead."""

    def prefetch(self, next_seed: Number) -> None:
        """Nothing is read ahead."""

    look_ahead = prefetch
