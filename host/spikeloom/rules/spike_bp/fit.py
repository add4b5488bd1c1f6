"""Whether a network fits the engine, and if not, which one would."""

from contextlib import suppress
from dataclasses import replace

from spikeloom.core.errors import InputError
from spikeloom.lang import NoRoomError
from spikeloom_fw.packets import LANES
from spikeloom_overlay import isa

from .geometry import input_grid, placements, rows_by_layer
from .network import MAX_KERNEL, Network
from .rule import SpikeBP


def shortage(network: Network, lanes: int = LANES) -> str | None:
    """What the network needs more of than the engine has, if anything. Quick: it compiles nothing."""
    if (rows := sum(rows_by_layer(network, lanes).values())) > isa.ROWS:
        return f"it needs {rows:,} rows of weights and state, and the engine has {isa.ROWS:,}"
    grid = input_grid(network)
    margin = 0 if network.events else grid.margin
    cells = network.steps * (grid.pitch + margin) + margin
    cells += sum((network.steps + 1) * place.grid.pitch for place in placements(network, lanes)[:-1])
    if cells > isa.PLANE_CELLS:
        return f"its spikes need {cells:,} plane cells, and the engine has {isa.PLANE_CELLS:,}"
    return None


def largest_that_fits(network: Network, lanes: int = LANES) -> Network | None:
    """The same layers, with the costliest narrowed step by step."""
    while shortage(network, lanes):
        rows = list(rows_by_layer(network, lanes).values())
        # A layer's width costs rows in itself, by tiles, and in the layer that reads it.
        costs = [
            (rows[n + 1] * (layer.channels > lanes) + rows[n + 2]) * (layer.channels > 8)
            for n, layer in enumerate(network.layers)
        ]
        if not any(costs):
            return None
        layers, widest = list(network.layers), costs.index(max(costs))
        channels = layers[widest].channels
        fewer = (channels - 1) // lanes * lanes if channels > lanes else 1 << (channels - 1).bit_length() - 1
        layers[widest] = replace(layers[widest], channels=min(fewer, isa.ROWS * lanes))
        network = replace(network, layers=tuple(layers))
    return network


def _nearest_that_fits(network: Network, lanes: int) -> Network | None:
    """Narrower layers or, if none will do, convolutions with longer strides too."""
    for stride in range(1, MAX_KERNEL + 1):
        layers = tuple(
            replace(layer, stride=max(layer.stride, min(stride, layer.kernel))) for layer in network.layers
        )
        with suppress(InputError):  # the strides leave a later layer too few positions
            if smaller := largest_that_fits(replace(network, layers=layers), lanes):
                return smaller
    return None


def check_fit(rule: SpikeBP) -> None:
    """Compile the rule, or say why its network is too large and what would fit."""
    network = rule.network
    reason = shortage(network, rule.lanes)
    if reason is None:
        try:
            _ = rule.compiled
        except NoRoomError as error:
            raise InputError(
                f"The network {network} does not fit: {error.reason.split(':')[0]}. Use fewer layers."
            ) from None
        return
    smaller = _nearest_that_fits(network, rule.lanes)
    advice = f"The network {smaller} would fit." if smaller else "Use smaller inputs or fewer time steps."
    raise InputError(f"The network {network} does not fit: {reason}. {advice}")
