"""A layer whose neurons share one small kernel across positions."""

from dataclasses import replace
from typing import Self

from spikeloom.core.errors import InputError
from spikeloom_overlay.isa import GROUP_CELLS, LINES_BITS

from .banded import Banded
from .hidden import Hidden
from .layer import Layer
from .placement import Grid, Shape, Window

MAX_KERNEL = 16


class Convolution(Layer):
    """A square convolution, written `32c5s2p1`: its channels, kernel, and any stride and padding."""

    syntax = r"(?P<channels>\d{1,6})c(?P<kernel>\d{1,3})(s(?P<stride>\d{1,3}))?(p(?P<padding>\d{1,3}))?"

    def __str__(self) -> str:
        return f"{self.channels}c{self.kernel}s{self.stride}" + f"p{self.padding}" * bool(self.padding)

    def output_shape(self, source: Shape) -> Shape:
        if self.kernel > MAX_KERNEL:
            raise InputError(f"The layer {self} needs a kernel of at most {MAX_KERNEL}.")
        if self.padding >= self.kernel:
            raise InputError(f"The layer {self} needs less padding than its kernel's size.")
        height, width = ((size + 2 * self.padding - self.kernel) // self.stride + 1 for size in source[:2])
        if min(height, width) < 1:
            advice = (
                "Use a smaller kernel, or a dense layer."
                if source[0] > 1
                else "Put convolutions before dense layers, and give flat pictures their shape: "
                "--size 28x28, or inputs=(28, 28) in Python."
            )
            raise InputError(
                f"The layer {self} has a kernel larger than its {source[0]} x {source[1]} input. {advice}"
            )
        return height, width, self.channels

    def tensor_shapes(self, source: Shape) -> dict[str, tuple[int, ...]]:
        return {"weights": (self.kernel, self.kernel, source[2], self.channels), "leaks": (self.channels,)}

    def window(self, source: Grid) -> Window:
        return Window(self.kernel, self.kernel, self.kernel * source.depth)

    def quicker(self, plain: Hidden) -> Hidden:
        suits = type(plain) is Hidden and plain.packed > 1 and plain.source.depth < GROUP_CELLS
        banded = Banded(plain) if suits else plain
        return banded if banded.window.lines <= 1 << LINES_BITS else plain

    def coarser(self, stride: int) -> Self:
        return replace(self, stride=max(self.stride, min(stride, self.kernel)))
