"""A hidden layer of weights and neurons: its forward pass, its transposed pass and its update."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spikeloom import lang
from spikeloom.lang import Array, Flag, Mask, Number, Planes, Rows, Vector, accumulate, stochastic, walk
from spikeloom.lang.scalars import Whole

from .encoders import Spikes
from .fixed_point import descent
from .neurons import Neurons
from .placement import MOST_UNROLLED, Placement, Unrolling


class Position(NamedTuple):
    """Where one or several neighbouring positions find their state."""

    source_cell: Whole  # the window's corner
    source_row: Whole  # the same among the source's errors
    cell: Whole
    row: Whole
    packed: int


class Hidden(Placement):
    """A hidden layer on the engine, with its `weights`, `leaks`, output `spikes` and `errors`."""

    def declare(self, steps: int, unroll: Unrolling, *, keep_gates: bool, record: bool) -> None:
        """Take its rows and planes.

        Args:
            steps: The time steps of a sample.
            unroll: Which loops to unroll.
            keep_gates: Keep the gates in rows too, so that `Readout.project` can reach this layer.
            record: Send the neurons' rates after each step, for `recorded`.
        """
        self.steps, self.unroll, self.record, grid = steps, unroll, record, self.grid
        shapes = self.layer.tensor_shapes(self.source.shape)
        self.weights = Array(shapes["weights"], name=f"{self.name}.weights", layout=self.weight_layout())
        self.leaks = Array(shapes["leaks"], name=f"{self.name}.leaks", layout=self.leak_layout())
        per_neuron = self.neuron_rows, self.lanes  # by slot, then by tile
        self.errors = Array(per_neuron)
        self.keeps_gates = self.is_last or keep_gates
        if self.keeps_gates:
            self.gates = Array(per_neuron)
        if self.is_last:
            self.rates = Array(per_neuron)
        else:
            self.spikes = Spikes(Planes(steps * grid.pitch), grid, grid.pitch)
            self.gate_plane = Planes(grid.cells)
        if self.packed > 1:
            self.group_numbers = lang.Constant(np.arange(self.lanes) // self.group)

    def forward(
        self, source: Spikes, gate: Callable[[Neurons], Mask], reader: Callable[[Whole, Vector], None]
    ) -> None:
        """Run each row of neurons through every step.

        Args:
            source: The spikes of the layer below.
            gate: Says which of a row's neurons errors will reach, after the last step.
            reader: Gets the number and the rates of each row of the last layer.
        """
        groups = [self._group(number) for number in range(1, self.packed)]
        for weights, leak, tile in self._tiles():
            bias = -leak[0]
            for at, _, cell, row, count in self._positions(source.start, tile, self.packed):
                neurons, current = Neurons(self.layer.neuron, self.steps), Vector(bias)
                runs = (at, source.pitch), (cell, self.grid.pitch)
                for step, (plane, own_plane) in enumerate(walk(self.steps, *runs, unroll=self.unroll.steps)):
                    before = current if source.changes else bias
                    current.set(self._add_rows(source, plane, weights, before, groups[: count - 1]))
                    spikes = neurons.step(current, first=self.unroll.steps and step == 0)
                    if not self.is_last:
                        self._write(self.spikes.planes, own_plane, count, *spikes)
                    if self.record:
                        lang.send(neurons.rate.at(lang.each(count * self.group)))
                is_open = gate(neurons)
                if self.is_last:
                    reader(row, neurons.rate)
                    self.rates[row] = neurons.rate
                if self.keeps_gates:
                    self.gates[row] = lang.select(is_open, -1)
                if not self.is_last:
                    self._write(self.gate_plane, cell, count, is_open)

    def backward(self, lower: "Hidden") -> None:
        """Give each gated neuron of the `lower` layer its error: the transposed weights times ours."""
        (lines, span, length), line, piece = self.window, lower.grid.line, lower.piece
        one_copy = self._group(0) if self.packed > 1 else None
        pieces = span * lower.tiles
        unroll = self.unroll.tiles and lines * pieces <= 32
        lower.errors.clear()
        for weights, _, tile in self._tiles():
            for at, corner, _, row, _ in self._positions(0, tile):
                error = Vector(self.errors[row])
                down = (at, line * lower.grid.depth), (0, length), (corner, line * lower.tiles)
                for starts in walk(lines, *down, unroll=unroll):
                    across = zip(starts, (piece, piece, 1), strict=True)
                    for cell, first, target in walk(pieces, *across, unroll=unroll):
                        gated, sums = lower.gate_plane.scan(cell, piece), lang.Sum()
                        product = lang.rounded(weights.after(first)[gated] * error)
                        sums[lang.lane(gated, lower.group)] = lang.total(product, one_copy)
                        lower.errors[target] += sums

    def update(self, source: Spikes, rate: Number, learning_rate: float, *, leaks: bool = True) -> None:
        """The delta rule: weights -= `rate` x `learning_rate` x errors x `source` rates. So do `leaks`."""
        step = descent(rate, learning_rate / self.steps)
        for weights, leak, tile in self._tiles():
            errors = Vector(0)
            for at, _, _, row, _ in self._positions(source.start, tile):
                error = Vector(self.errors[row])
                runs = (at, source.pitch), (self.steps, -1)
                for plane, steps_left in walk(self.steps, *runs, unroll=self.unroll.steps):
                    spike = source.within(self.window, plane)
                    scaled = error.times(steps_left) if source.changes else error  # a change lasts to the end
                    weights[spike] += stochastic(scaled * (spike.value * step))
                errors += error
            if leaks:
                leak[0] += stochastic(errors * (step * -self.steps))

    def recorded(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its spikes by (step, y, x, channel) from the `words` that it sent, and the words left over."""
        height, width, channels = self.grid.shape
        rates = np.zeros((self.steps, height, width, self.tiles, self.group), np.int32)
        for tile, y, x in np.ndindex(self.tiles, height, -(-width // self.packed)):
            part = rates[:, y, x * self.packed : (x + 1) * self.packed, tile]
            part[:], words = words[: part.size].reshape(part.shape), words[part.size :]
        counts = rates.reshape(self.steps, height, width, -1)[..., :channels] // (lang.ONE // self.steps)
        return np.diff(counts, axis=0, prepend=0), words

    def _add_rows(self, source: Spikes, at: Whole, rows: Rows, start: Vector, groups: list[Flag]) -> Vector:
        """`start` plus the weights of the spikes that each position sees, in that position's lanes."""
        spike = source.within(self.window, at)
        if not groups:
            return accumulate(rows[spike] * spike.value, start)
        sums = accumulate(rows[spike] * spike.value)
        for number, group in enumerate(groups, 1):
            spike = source.within(self.window, at + number * self.layer.stride * self.source.depth)
            with lang.where(group):
                sums.set(accumulate(rows[spike] * spike.value))
        return sums + start

    def _write(self, planes: Planes, cell: Whole, count: int, plus: Mask, minus: Flag | None = None) -> None:
        """Store the flags of `count` neighbouring positions, each from its own group of lanes."""
        for number in range(count):
            planes.write(cell + number * self.piece, plus, minus, first=number * self.group, count=self.piece)

    def _group(self, number: int) -> Flag:
        return self.group_numbers[0] == number

    def _tiles(self) -> Iterator[tuple[Rows, Rows, Whole]]:
        unroll = self.unroll.tiles and self.tiles <= MOST_UNROLLED
        for first, tile in walk(self.tiles, (0, self.fan_in), (0, 1), unroll=unroll):
            yield self.weights.after(first), self.leaks.after(tile), tile

    def _positions(self, start: Whole, tile: Whole, packed: int = 1) -> Iterator[Position]:
        """Every `packed`-th position of a tile, line by line."""
        grid, source = self.grid, self.source
        height, width, stride = *grid.shape[:2], self.layer.stride
        source_rows, corner = -(-source.depth // self.lanes), grid.border * (grid.line + 1)
        starts = start, 0, tile * self.piece + corner * grid.depth, tile + corner * self.tiles
        across = stride * source.depth, stride * source_rows, grid.depth, self.tiles
        down = across[0] * source.line, across[1] * source.line, across[2] * grid.line, across[3] * grid.line
        whole, rest = divmod(width, packed)
        for line in walk(height, *zip(starts, down, strict=True)):
            for addresses in walk(whole, *zip(line, (packed * by for by in across), strict=True)):
                yield Position._make([*addresses, packed])
            if rest:
                addresses = [at + whole * packed * by for at, by in zip(line, across, strict=True)]
                yield Position._make([*addresses, rest])
