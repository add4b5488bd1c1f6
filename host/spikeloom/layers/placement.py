"""Where a layer's spikes and weights lie in planes, rows and lanes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spikeloom_overlay.isa import GROUP_CELLS, WORD_CELLS

if TYPE_CHECKING:
    from .layer import Layer

Shape = tuple[int, int, int]  # height, width, channels
MOST_UNROLLED = 4  # tiles


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


class Unrolling(NamedTuple):
    """How much program and plane memory to spend on speed."""

    tiles: bool = True
    steps: bool = True
    samples: bool = True  # encode the next picture during this one


class Window(NamedTuple):
    """What one position sees of its source: `lines` runs of `span` slots, `length` cells each."""

    lines: int
    span: int
    length: int


@dataclass(frozen=True)
class Grid:
    """One step's spikes in a plane: a slot of `depth` cells for each position, inside an empty border."""

    shape: Shape
    depth: int
    border: int

    @property
    def line(self) -> int:
        """Slots from one line to the next."""
        return self.shape[1] + 2 * self.border

    @property
    def slots(self) -> int:
        return (self.shape[0] + 2 * self.border) * self.line

    @property
    def cells(self) -> int:
        return self.slots * self.depth

    @property
    def pitch(self) -> int:
        """Cells from one step's plane to the next."""
        return round_up(self.cells, WORD_CELLS)

    @property
    def margin(self) -> int:
        """Empty cells on each side of a picture's plane, for jitter to reach into. One line is no picture."""
        return round_up(2 * (self.line + 1) * self.depth, WORD_CELLS) if self.shape[0] > 1 else 0


class Placement:
    """A hidden layer on the engine. Lanes are channels, in `tiles` of them; a dense layer has one position.

    A narrow convolution keeps a copy of its weights in each `group` of lanes, so that one row of neurons
    serves `packed` positions. The last hidden layer does not: its errors arrive in one group only.
    """

    most_packed = 4  # each position in a row needs a flag
    height = 1  # the lines of `packed` positions that one row of neurons serves

    def __init__(self, name: str, layer: "Layer", source: Grid, after: "Layer | None", lanes: int) -> None:
        self.name, self.layer, self.source, self.lanes = name, layer, source, lanes
        self.is_last, self.window = after is None, layer.window(source)
        shape = layer.output_shape(source.shape)
        channels = shape[2]
        self.tiles = -(-channels // lanes)
        group = min(lanes, max(GROUP_CELLS, 1 << (channels - 1).bit_length()))
        self.packed = 1 if self.is_last else min(self.most_packed, lanes // group, shape[1])
        self.group = group if self.packed > 1 else lanes
        depth = self.tiles * lanes if self.tiles > 1 else min(group, round_up(channels, WORD_CELLS))
        self.grid = Grid(shape, depth, after.padding if after else 0)
        self.piece = min(depth, lanes)  # the cells of one position in one tile
        self.fan_in = self.window.lines * self.window.length  # the rows of one tile's weights
        self.neuron_rows = self.tiles * self.grid.slots

    @property
    def rows(self) -> int:
        """The rows of its weights, leaks and errors; the last layer also keeps rates and gates."""
        return (
            self.tiles * (self.fan_in + 1)
            + self.neuron_rows * (1 + 2 * self.is_last)
            + (self.group < self.lanes)
        )

    def weight_layout(self) -> np.ndarray:
        slot, channel = np.divmod(np.arange(self.fan_in), self.source.depth)
        channels = self.source.shape[2]
        return self._along_lanes(np.where(channel < channels, slot * channels + channel, -1))

    def leak_layout(self) -> np.ndarray:
        return self._along_lanes(np.zeros(1, int))

    def fan_out_layout(self, targets: int, rows: int) -> np.ndarray:
        """For weights (neurons, `targets`): a tile of `rows` for each row of neurons, a row a target."""
        neurons = self._along_lanes(np.arange(self.grid.slots)).swapaxes(0, 1).reshape(-1, 1, self.lanes)
        target = np.arange(rows)[:, None]
        return np.where((neurons >= 0) & (target < targets), neurons * targets + target, -1)

    def _along_lanes(self, inputs: np.ndarray) -> np.ndarray:
        channel = np.arange(self.tiles)[:, None, None] * self.lanes + np.arange(self.lanes) % self.group
        inputs, channels = (
            inputs.reshape(len(inputs), -1),
            self.grid.shape[2],
        )  # the same in every lane, or not
        return np.where((inputs >= 0) & (channel < channels), inputs * channels + channel, -1).astype(
            np.int32
        )
