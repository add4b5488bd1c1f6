"""What a Spike-BP network is: its layers, their shapes, and its tensors."""

import re
from dataclasses import dataclass, field
from math import prod
from typing import Literal

from spikeloom.core.errors import InputError
from spikeloom_overlay.isa import ONE

Shape = tuple[int, int, int]  # height, width, channels
MAX_STEPS = 32
MAX_LAYERS = 8
MAX_KERNEL = 16
_LAYER = re.compile(r"([0-9]{1,6})(?:c([0-9]{1,3})(?:s([0-9]{1,3}))?(?:p([0-9]{1,3}))?)?")


@dataclass(frozen=True)
class Neuron:
    """Ca-LIF by default. The other values serve networks that were trained elsewhere."""

    threshold: int = ONE
    negative_spikes: bool = True
    decay: float = 1.0  # of the potential, each step, before the current is added
    reset: Literal["subtract", "zero"] = "subtract"


@dataclass(frozen=True)
class Layer:
    channels: int
    kernel: int = 0  # 0 for a dense layer
    stride: int = 1
    padding: int = 0
    neuron: Neuron = field(default_factory=Neuron)

    def __str__(self) -> str:
        convolution = f"c{self.kernel}s{self.stride}" + f"p{self.padding}" * bool(self.padding)
        return f"{self.channels}{convolution * bool(self.kernel)}"

    def output_shape(self, source: Shape) -> Shape:
        if not self.kernel:
            return 1, 1, self.channels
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


def parse_layers(text: str) -> tuple[Layer, ...]:
    """Hidden layers from a string such as `192-128` or `32c5s2-64c3s2p1`."""
    layers = []
    for part in text.lower().split("-", MAX_LAYERS):
        match = _LAYER.fullmatch(part.strip())
        if not match or any(number and not int(number) for number in match.groups()[:3]):
            raise InputError(
                f"Cannot read the layer {part[:40]!r} of the network. Write up to {MAX_LAYERS} layers, "
                "such as 256, 192-128 or 32c5s2-64c3s2 (channels, kernel, stride, and p for padding)."
            )
        channels, kernel, stride, padding = map(int, match.groups("0"))
        layers.append(Layer(channels, kernel, stride or 1, padding))
    return tuple(layers)


@dataclass(frozen=True)
class Network:
    shape: Shape
    layers: tuple[Layer, ...]
    classes: int
    steps: int = 4
    events: bool = False  # samples are AER spikes for each step, not intensities

    def __post_init__(self) -> None:
        if not 1 <= self.steps <= MAX_STEPS:
            raise InputError(f"A network runs for 1 to {MAX_STEPS} time steps, not {self.steps}.")
        if not 1 <= len(self.layers) <= MAX_LAYERS:
            raise InputError(f"A network has 1 to {MAX_LAYERS} hidden layers, not {len(self.layers)}.")
        if self.classes < 2 or min(self.shape) < 1:
            raise InputError("A network needs at least 1 input and 2 classes.")
        for layer in self.layers:
            if layer.kernel > MAX_KERNEL:
                raise InputError(f"The layer {layer} needs a kernel of at most {MAX_KERNEL}.")
            if layer.padding >= max(layer.kernel, 1):
                raise InputError(f"The layer {layer} needs less padding than its kernel's size.")
        _ = self.shapes

    def __str__(self) -> str:
        return "-".join(map(str, self.layers))

    @property
    def shapes(self) -> list[Shape]:
        """Of the input, and of each hidden layer."""
        shapes = [self.shape]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes[-1]))
        return shapes

    @property
    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        """Inputs come first in weights, flattened in (y, x, channel) order for a dense layer."""
        tensors: dict[str, tuple[int, ...]] = {}
        for number, (layer, source) in enumerate(zip(self.layers, self.shapes, strict=False), 1):
            inputs = (layer.kernel, layer.kernel, source[2]) if layer.kernel else (prod(source),)
            tensors[f"hidden{number}.weights"] = (*inputs, layer.channels)
            tensors[f"hidden{number}.leaks"] = (layer.channels,)
        return tensors | {
            "output.weights": (prod(self.shapes[-1]), self.classes),
            "output.leaks": (self.classes,),
        }
