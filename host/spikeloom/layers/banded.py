"""A convolution over few channels, in which one spike reaches a whole block of positions in one cycle."""

import numpy as np

from spikeloom import lang
from spikeloom.lang import ONE, Array, Flag, Number, Rows, Sum, Vector, accumulate, stochastic, walk
from spikeloom.lang.scalars import Whole
from spikeloom_overlay.isa import WORD_CELLS

from .encoders import Spikes
from .fixed_point import descent
from .hidden import Adder, Hidden
from .placement import Window

MOST_POSITIONS = 8  # in a block; each needs a flag
STEP_CYCLES = 11  # about what a block's neurons take in a time step


class Banded(Hidden):
    """Each group of lanes is one position of a block, and a row is one cell of the block's window.

    A group holds the kernel in the rows that its position sees, and 0 in the rest. An update adds up each
    group's changes in rows of the same shape, and then gives their sum to every copy.
    """

    def __init__(self, plain: Hidden) -> None:
        vars(self).update(vars(plain))
        height, width = self.grid.shape[:2]
        most = min(MOST_POSITIONS, self.lanes // self.group)
        blocks = [(min(most // across, height), across) for across in range(1, min(most, width) + 1)]
        self.height, self.packed = min(blocks, key=self._cycles)
        self.kernel, self.window = plain.window, self._window(self.height, self.packed)
        self.fan_in = self.window.lines * self.window.length
        stride = self.layer.stride
        self.shifts = [
            stride * (y * self.window.length + x * self.source.depth)
            for y, x in np.ndindex(self.height, self.packed)
        ]

    @property
    def rows(self) -> int:
        return super().rows + self.fan_in + self.group

    def weight_layout(self) -> np.ndarray:
        lines, _, length = self.kernel
        cells = np.add.outer(np.arange(lines) * self.window.length, np.arange(length)).ravel()
        inputs = np.full((self.fan_in, self.lanes // self.group), -1)
        for number, shift in enumerate(self.shifts):
            inputs[cells + shift, number] = np.arange(lines * length)
        return self._along_lanes(inputs.repeat(self.group, axis=1))

    def update(self, source: Spikes, rate: Number, learning_rate: float, *, leaks: bool = True) -> None:
        planes = self.steps // source.hold
        step, errors = descent(rate, learning_rate / planes), Vector(0)
        groups = [self._group(number) for number in range(len(self.shifts))]
        self.changes.clear()
        for at, _, _, row, count, lines in self._positions(source.start, 0, packed=True):
            error = Vector(0)
            for y, x in np.ndindex(lines, count):
                with lang.where(groups[y * self.packed + x]):
                    error.set(self.errors[row + (y * self.grid.line + x)])
            self._move_rows(self.changes, source, at, error, step)
            errors += error
        for (line,) in walk(self.kernel.lines, (0, self.window.length)):
            for (cell,) in walk(self.kernel.length, (line, 1)):
                self._share(cell, groups)
        if leaks:
            self.leaks[0] += self._over_groups(lang.clip(stochastic(errors * (step * -planes)), -ONE, ONE))

    def _declare_tensors(self) -> None:
        super()._declare_tensors()
        self.changes = Array((self.fan_in, self.lanes))
        self.channels = lang.Constant(np.tile(ONE * np.eye(self.group, dtype=int), self.lanes // self.group))

    def _synapses(self, source: Spikes, weights: Rows, leak: Rows, tile: Whole) -> tuple[Vector, Adder]:
        def add_input(at: Whole, count: int, start: Vector) -> Vector:
            spike = source.within(self.window, at)
            return accumulate(weights[spike] * spike.value, start)

        return -leak[0], add_input

    def _share(self, cell: Whole, groups: list[Flag]) -> None:
        """Give every copy of one weight the changes of all its copies."""
        change = Vector(0)
        for group, shift in zip(groups, self.shifts, strict=True):
            with lang.where(group):
                change.set(self.changes[cell + shift])
        total = self._over_groups(change)
        for group, shift in zip(groups, self.shifts, strict=True):
            with lang.where(group):
                self.weights[cell + shift] += total

    def _over_groups(self, values: Vector) -> Sum:
        """Each channel's sum, in its lane of every group."""
        sums, channel = Sum(), lang.each(self.group)
        sums[lang.lane(channel, self.group)] = lang.total(self.channels[channel] * values)
        return sums

    def _window(self, down: int, across: int) -> Window:
        lines, span = (self.layer.kernel + (count - 1) * self.layer.stride for count in (down, across))
        return Window(lines, span, span * self.source.depth)

    def _cycles(self, block: tuple[int, int]) -> float:
        """About what a time step takes with blocks of so many positions down and across."""
        (height, width, _), window = self.grid.shape, self._window(*block)
        count = -(-height // block[0]) * -(-width // block[1])
        return count * (window.lines * (1 + window.length / WORD_CELLS) + STEP_CYCLES)
