"""A hidden layer, convolutional or dense: its forward pass, its errors and its update."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spikeloom.lang import (
    Array,
    Constant,
    Flag,
    Number,
    Planes,
    Rows,
    Sum,
    Vector,
    accumulate,
    each,
    lane,
    rounded,
    select,
    send,
    stochastic,
    total,
    walk,
    where,
)

from .geometry import Placement
from .inputs import Plan, Spikes
from .network import Network
from .neurons import Neurons
from .recipe import Recipe

Whole = Number | int
Reader = Callable[[Whole, Vector], None]  # takes the number of a row of neurons, and their rates
MOST_UNROLLED = 4


class Position(NamedTuple):
    """Where one or several neighbouring positions find their state."""

    source_cell: Whole  # the window's corner
    source_row: Whole  # the same among the source's errors
    cell: Whole
    row: Whole
    packed: int


class Hidden:
    def __init__(
        self, name: str, place: Placement, network: Network, recipe: Recipe, plan: Plan, *, keep_gates: bool
    ) -> None:
        self.place, self.steps, self.recipe, self.plan = place, network.steps, recipe, plan
        shapes, grid = network.tensor_shapes, place.grid
        self.weights = Array(shapes[f"{name}.weights"], name=f"{name}.weights", layout=place.weight_layout())
        self.leaks = Array(shapes[f"{name}.leaks"], name=f"{name}.leaks", layout=place.leak_layout())
        rows_of_neurons = grid.slots * place.tiles, place.lanes  # by slot, then by tile
        self.errors = Array(rows_of_neurons)  # Q14
        self.keeps_gates = place.is_last or keep_gates  # in rows, for `Output.project`
        if self.keeps_gates:
            self.gates = Array(rows_of_neurons)
        if place.is_last:
            self.rates = Array(rows_of_neurons)
        else:
            self.spikes = Spikes(Planes(self.steps * grid.pitch), grid.pitch)
            self.gate_plane = Planes(grid.cells)
        if place.packed > 1:
            self.group_numbers = Constant(np.arange(place.lanes) // place.group)

    def forward(self, source: Spikes, reader: Reader, *, record: bool = False) -> None:
        """Run each row of neurons through every step. The last layer hands its rates to the reader."""
        place, piece = self.place, self.place.piece
        groups = [self._group(number) for number in range(1, place.packed)]
        for weights, leak, tile in self._tiles():
            bias = -leak[0]
            for at, _, cell, row, count in self._positions(source.start, tile, place.packed):
                neurons, current = Neurons(place.layer.neuron, self.steps), Vector(bias)
                passes = walk(
                    self.steps, (at, source.pitch), (cell, place.grid.pitch), unroll=self.plan.unroll_steps
                )
                for step, (plane, own_plane) in enumerate(passes):
                    before = current if source.changes else bias
                    current.set(self._add_rows(source, plane, weights, before, groups[: count - 1]))
                    fires, retracts = neurons.step(current, first=self.plan.unroll_steps and step == 0)
                    for number in range(0 if place.is_last else count):
                        first = number * place.group
                        self.spikes.planes.write(
                            own_plane + number * piece, fires, retracts, first=first, count=piece
                        )
                    if record:
                        send(neurons.rate.at(each(count * place.group)))
                gate = neurons.gate(wide=self.recipe.wide_gate)
                if place.is_last:
                    reader(row, neurons.rate)
                    self.rates[row] = neurons.rate
                if self.keeps_gates:
                    self.gates[row] = select(gate, -1)
                for number in range(0 if place.is_last else count):
                    self.gate_plane.write(
                        cell + number * piece, gate, first=number * place.group, count=piece
                    )

    def _add_rows(
        self, source: Spikes, at: Whole, weights: Rows, start: Vector, groups: list[Flag]
    ) -> Vector:
        """`start` plus the weights of the spikes that each position sees, in that position's lanes."""
        spike = source.window(at, self.place)
        if not groups:
            return accumulate(weights[spike] * spike.value, start)
        sums = accumulate(weights[spike] * spike.value)
        for number, group in enumerate(groups, 1):
            spike = source.window(at + number * self.place.layer.stride * self.place.source.depth, self.place)
            with where(group):
                sums.set(accumulate(weights[spike] * spike.value))
        return sums + start

    def pass_back(self, lower: "Hidden") -> None:
        """Give each gated neuron below its error: the transposed weights times ours."""
        place, below = self.place, lower.place
        one_copy = self._group(0) if place.packed > 1 else None
        pieces, line = place.span * below.tiles, below.grid.line
        lower.errors.clear()
        for weights, _, tile in self._tiles():
            for at, corner, _, row, _ in self._positions(0, tile):
                error, unroll = (
                    Vector(self.errors[row]),
                    self.plan.unroll_tiles and place.lines * pieces <= 32,
                )
                for line_at, line_row, line_target in walk(
                    place.lines,
                    (at, line * below.grid.depth),
                    (0, place.length),
                    (corner, line * below.tiles),
                    unroll=unroll,
                ):
                    for cell, first, target in walk(
                        pieces,
                        (line_at, below.piece),
                        (line_row, below.piece),
                        (line_target, 1),
                        unroll=unroll,
                    ):
                        gated, sums = lower.gate_plane.scan(cell, below.piece), Sum()
                        product = rounded(weights.after(first)[gated] * error)
                        sums[lane(gated, below.group)] = total(product, one_copy)
                        lower.errors[target] += sums

    def update(self, source: Spikes, step: Number) -> None:
        """Each spike moves its row by the error times `step`: minus the learning rate over T, in Q18."""
        for weights, leak, tile in self._tiles():
            errors = Vector(0)
            for at, _, _, row, _ in self._positions(source.start, tile):
                error = Vector(self.errors[row])
                for plane, steps_left in walk(
                    self.steps, (at, source.pitch), (self.steps, -1), unroll=self.plan.unroll_steps
                ):
                    spike = source.window(plane, self.place)
                    scaled = error.times(steps_left) if source.changes else error  # a change lasts to the end
                    weights[spike] += stochastic(scaled * (spike.value * step))
                errors += error
            if self.recipe.learn_leaks:
                leak[0] += stochastic(errors * (step * -self.steps))

    def _group(self, number: int) -> Flag:
        return self.group_numbers[0] == number

    def _tiles(self) -> Iterator[tuple[Rows, Rows, Whole]]:
        height, count = self.place.lines * self.place.length, self.place.tiles
        unroll = self.plan.unroll_tiles and count <= MOST_UNROLLED
        for first, tile in walk(count, (0, height), (0, 1), unroll=unroll):
            yield self.weights.after(first), self.leaks.after(tile), tile

    def _positions(self, start: Whole, tile: Whole, packed: int = 1) -> Iterator[Position]:
        """Every `packed`-th position of a tile, line by line."""
        place, grid, source = self.place, self.place.grid, self.place.source
        height, width, stride = *grid.shape[:2], place.layer.stride
        source_rows, corner = -(-source.depth // place.lanes), grid.border * (grid.line + 1)
        starts = start, 0, tile * place.piece + corner * grid.depth, tile + corner * place.tiles
        across = stride * source.depth, stride * source_rows, grid.depth, place.tiles
        down = across[0] * source.line, across[1] * source.line, across[2] * grid.line, across[3] * grid.line
        whole, rest = divmod(width, packed)
        for line in walk(height, *zip(starts, down, strict=True)):
            for addresses in walk(whole, *zip(line, (packed * by for by in across), strict=True)):
                yield Position._make([*addresses, packed])
            if rest:
                addresses = [at + whole * packed * by for at, by in zip(line, across, strict=True)]
                yield Position._make([*addresses, rest])
