"""A layer in which every neuron sees every input."""

from math import prod

from .layer import Layer
from .placement import Grid, Shape, Window


class Dense(Layer):
    """A fully connected layer, written `256`. Its inputs are flattened in (y, x, channel) order."""

    syntax = r"(?P<channels>\d{1,6})"

    def __str__(self) -> str:
        return str(self.channels)

    def output_shape(self, source: Shape) -> Shape:
        return 1, 1, self.channels

    def tensor_shapes(self, source: Shape) -> dict[str, tuple[int, ...]]:
        return {"weights": (prod(source), self.channels), "leaks": (self.channels,)}

    def window(self, source: Grid) -> Window:
        return Window(1, source.slots, source.cells - source.depth + source.shape[2])
