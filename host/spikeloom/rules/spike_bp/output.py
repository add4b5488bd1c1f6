"""The output layer, which never fires. Lanes are its inputs, so each class is one row and one sum."""

from collections.abc import Iterator

import numpy as np

from spikeloom.lang import (
    ONE,
    Array,
    Constant,
    Number,
    Rows,
    Sum,
    Vector,
    clip,
    each,
    rounded,
    select,
    send,
    stochastic,
    total,
    walk,
    where,
)

from .geometry import class_batches
from .hidden import MOST_UNROLLED, Hidden, Whole
from .inputs import Plan
from .network import Network
from .recipe import Recipe

CHAINS = 2  # partial sums side by side, so that each waits less for its own last result
ERROR_SCALE = 1 / 4  # errors are Q14, so that hidden ones of up to 8 fit a row


class Output:
    def __init__(self, last: Hidden, network: Network, recipe: Recipe, plan: Plan) -> None:
        self.last, self.recipe, self.plan, self.lanes = last, recipe, plan, last.place.lanes
        self.classes = network.classes
        self.batch, self.rows = class_batches(self.classes, self.lanes)
        shapes, layout = network.tensor_shapes, self.layout(last)
        self.weights = Array(shapes["output.weights"], name="output.weights", layout=layout)
        self.leaks = Array(self.classes, name="output.leaks")
        self.class_numbers = Constant(np.arange(self.classes) + 1)  # 0 in the lanes past the last class
        self.widths = [min(self.lanes, self.classes - first) for first in range(0, self.classes, self.lanes)]

    def layout(self, layer: Hidden) -> np.ndarray:
        """For a matrix of shape (the layer's neurons, classes) that `project` can use."""
        return layer.place.fan_out_layout(self.classes, self.rows)

    def begin(self, label: Number) -> None:
        self.is_target = [numbers == label + 1 for numbers in self.class_numbers]
        self.errors = [Vector(-leak) for leak in self.leaks]  # the potential over T, minus the target
        for error, is_target in zip(self.errors, self.is_target, strict=True):
            with where(is_target):
                error -= ONE
        self.sums = [Sum() for _ in self.widths]

    def take(self, row: Whole, rates: Vector) -> None:
        """Weigh one row of the last layer's neurons. Its sums are collected later, so nothing waits."""
        if isinstance(row, Number) or row:
            self.collect()
        for tile, (sums, width) in enumerate(zip(self.sums, self.widths, strict=True)):
            k = each(width)
            sums[k] = total(rounded(self.weights.tile(row).after(tile * self.lanes)[k] * rates))

    def collect(self) -> None:
        for error, sums in zip(self.errors, self.sums, strict=True):
            error += sums

    def report(self, wanted: Number, leaders: Sum) -> None:
        """Send the scores if `wanted` is 1, and count the classes that score as high as the label."""
        scores = [
            error + select(target, ONE) for error, target in zip(self.errors, self.is_target, strict=True)
        ]
        for score, width in zip(scores, self.widths, strict=True):
            send(score.at(each(wanted * width)))
        own, *more = (total(score, target) for score, target in zip(scores, self.is_target, strict=True))
        bar = Vector(sum(more, own))
        level = [
            (score >= bar) & (numbers > 0) for score, numbers in zip(scores, self.class_numbers, strict=True)
        ]
        leaders[0] = total(sum((select(flag, 1) for flag in level[1:]), select(level[0], 1)))

    def mistakes(self) -> Number:
        """How many errors lie outside the dead zone."""
        bound = round(self.recipe.dead_zone * ONE)
        count, *more = (total(1, self._size(tile) > bound).scalar for tile in range(len(self.widths)))
        return sum(more, count)

    def settle_errors(self) -> None:
        """Clip the errors, and scale them for the backward pass."""
        for tile, error in enumerate(self.errors):
            error.set(rounded(select(self._size(tile) > 0, clip(error, -ONE, ONE)) * ERROR_SCALE))
        if self.rows == self.batch:
            self.broadcast = [self.errors[0].at(k).scalar for k in range(self.classes)]

    def project(self, matrix: Array, layer: Hidden) -> None:
        """Set a layer's errors to the matrix times the output errors, where its gates are open."""
        if self.rows > self.batch:
            layer.errors.clear()
        for first, errors in self._batches():
            for row, rows in self._rows_of(layer, matrix, first):
                chains = [Vector(0) for _ in errors[:CHAINS]]
                for k, error in enumerate(errors):
                    chains[k % CHAINS] += rounded(rows[k] * error)
                earlier = layer.errors[row] if self.rows > self.batch else 0
                layer.errors[row] = select(layer.gates[row] < 0, sum(chains, earlier))

    def update(self, step: Number) -> None:
        """`step` is minus the learning rate, in Q18."""
        for first, errors in self._batches():
            for row, rows in self._rows_of(self.last, self.weights, first):
                change = rounded(self.last.rates[row] * step)
                for k, error in enumerate(errors):
                    rows[k] += stochastic(change * error)
        if self.recipe.learn_leaks:
            for leak, errors_of_tile in zip(self.leaks, self.errors, strict=True):
                leak += stochastic(errors_of_tile * -step)

    def _size(self, tile: int) -> Vector:
        """The error's size; with a hinge, negative where the output is beyond its target."""
        error = self.errors[tile]
        return error * select(self.is_target[tile], -ONE, ONE) if self.recipe.hinge else abs(error)

    def _batches(self) -> Iterator[tuple[Whole, list[Number]]]:
        """The first class of each batch, and the batch's errors as scalars."""
        if self.rows == self.batch:
            yield 0, self.broadcast
            return
        for tile, (error, width) in enumerate(zip(self.errors, self.widths, strict=True)):
            for (first,) in walk(-(-width // self.batch), (tile * self.lanes, self.batch)):
                yield first, [error.at(first + k).scalar for k in range(self.batch)]

    def _rows_of(self, layer: Hidden, matrix: Array, first: Whole) -> Iterator[tuple[Whole, Rows]]:
        count = len(layer.errors)
        unroll = self.plan.unroll_tiles and count <= MOST_UNROLLED
        for row, start in walk(count, (0, 1), (first, self.rows), unroll=unroll):
            yield row, matrix.after(start)
