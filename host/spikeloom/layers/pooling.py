"""Layers that merge neighbouring positions of each channel, and have no weights."""

from dataclasses import dataclass, replace
from typing import ClassVar

from spikeloom import lang
from spikeloom.core.errors import InputError
from spikeloom.lang import Number, Rows, Vector
from spikeloom.lang.scalars import Whole

from .encoders import Spikes
from .hidden import Adder, Hidden
from .layer import Layer
from .neurons import Neuron
from .placement import Grid, Shape, Window

MAX_POOL = 4


class Pool(Hidden):
    """Each spike goes straight into its neuron's lane, so it needs no rows of weights."""

    most_packed = 16
    layer: "Pooling"

    def __init__(self, name: str, layer: "Pooling", source: Grid, after: Layer | None, lanes: int) -> None:
        if name == "hidden1":
            raise InputError(f"The layer {layer} pools a convolution's spikes, so it cannot come first.")
        super().__init__(name, replace(layer, neuron=layer.neurons()), source, after, lanes)

    @property
    def rows(self) -> int:
        return super().rows - self.tiles * (self.fan_in + 1)

    def backward(self, lower: Hidden) -> None:
        """Each gated neuron of the `lower` layer gets the errors of those that pool it, times its weight."""
        lower.errors.clear()
        weight = Vector(self.layer.weight)
        for _, _, tile in self._tiles():
            for at, corner, _, row, *_ in self._positions(tile * self.piece, tile):
                error, first = Vector(self.errors[row]), corner + tile
                for slot in self._slots():
                    gated, passed = (
                        lower.gate_plane.scan(at + slot * lower.grid.depth, lower.piece),
                        Vector(0),
                    )
                    with lang.where(lang.lane(gated, lower.group)):
                        passed.set(lang.rounded(weight * error.at(gated)))
                    lower.errors[first + slot * lower.tiles] += passed

    def update(self, source: Spikes, rate: Number, learning_rate: float, *, leaks: bool = True) -> None:
        """It has nothing to learn."""

    def _declare_tensors(self) -> None:
        self.weights = self.leaks = Rows(None, 0, 0)  # type: ignore[arg-type, assignment]

    def _synapses(self, source: Spikes, weights: Rows, leak: Rows, tile: Whole) -> tuple[Vector, Adder]:
        weight, depth = Vector(self.layer.weight), self.source.depth

        def add_input(at: Whole, count: int, start: Vector) -> Vector:
            corner = at + tile * self.piece
            for slot in self._slots():
                spike = source.planes.scan(
                    corner + slot * depth, self.piece, count, self.layer.stride * depth
                )
                arrived = Vector(0)
                with lang.where(lang.lane(spike)):
                    arrived.set(weight * spike.value)
                start = start + arrived
            return start

        return Vector(0), add_input

    def _slots(self) -> list[int]:
        """Those of the source that a position pools, from its corner."""
        return [y * self.source.line + x for y in range(self.layer.kernel) for x in range(self.layer.kernel)]


@dataclass(frozen=True)
class Pooling(Layer):
    """Written `avg2` or `avg3s2`, with a kernel and any other stride. Its neurons fire at the mean rate."""

    syntax = r"avg(?P<kernel>\d{1,3})(s(?P<stride>\d{1,3}))?"
    placed: ClassVar[type[Hidden]] = Pool

    channels: int = 0  # it has those of its source
    stride: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "stride", self.stride or self.kernel)

    def __str__(self) -> str:
        return f"{self.syntax[:3]}{self.kernel}" + f"s{self.stride}" * (self.stride != self.kernel)

    @property
    def weight(self) -> int:
        """What one spike adds to a potential."""
        return -(-self.neuron.threshold // self.kernel**2)

    def neurons(self) -> Neuron:
        """The kind of neuron that does the pooling."""
        return self.neuron

    def output_shape(self, source: Shape) -> Shape:
        if not 2 <= self.kernel <= min(MAX_POOL, *source[:2]):
            raise InputError(f"The layer {self} needs a kernel of 2 to {MAX_POOL}, within its input.")
        height, width = ((size - self.kernel) // self.stride + 1 for size in source[:2])
        return height, width, source[2]

    def tensor_shapes(self, source: Shape) -> dict[str, tuple[int, ...]]:
        return {}

    def window(self, source: Grid) -> Window:
        return Window(self.kernel, self.kernel, self.kernel * source.depth)


class MaxPooling(Pooling):
    """Written `max2` or `max3s2`. Its neurons fire in each step in which any of their inputs does."""

    syntax = r"max(?P<kernel>\d{1,3})(s(?P<stride>\d{1,3}))?"

    @property
    def weight(self) -> int:
        return self.neuron.threshold

    def neurons(self) -> Neuron:
        return replace(self.neuron, reset="zero")
