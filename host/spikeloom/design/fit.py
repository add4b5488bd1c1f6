"""Whether a network fits the engine, and if not, which one would."""

from contextlib import suppress
from dataclasses import replace

from spikeloom.core.errors import InputError
from spikeloom.lang import NoRoomError
from spikeloom.layers import Network
from spikeloom.layers.convolution import MAX_KERNEL
from spikeloom.rules import LayeredRule, Rule
from spikeloom_overlay import isa


def largest_that_fits(rule: type[Rule], network: Network, lanes: int) -> Network | None:
    """The same layers, with the costliest narrowed step by step."""
    while not _fits(rule, network, lanes):
        rows = list(network.rows(lanes).values())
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


def _fits(rule: type[Rule], network: Network, lanes: int) -> bool:
    try:
        return not rule.shortage(network, lanes)
    except InputError:  # the rule takes no such width
        return False


def refuse_if_too_large(rule: type[Rule], network: Network, lanes: int) -> None:
    """The refusal names narrower layers that fit or, if none do, some with longer strides too."""
    if not (reason := rule.shortage(network, lanes)):
        return
    advice = "Use smaller inputs or fewer time steps."
    for stride in range(1, MAX_KERNEL + 1):
        layers = tuple(layer.coarser(stride) for layer in network.layers)
        with suppress(InputError):  # the strides leave a later layer too few positions
            if smaller := largest_that_fits(rule, replace(network, layers=layers), lanes):
                advice = f"The network {smaller} would fit."
                break
    raise InputError(f"The network {network} does not fit: {reason}. {advice}")


def compile_or_refuse(rule: Rule) -> Rule:
    refuse_if_too_large(type(rule), rule.network, rule.lanes)
    try:
        _ = rule.compiled
    except NoRoomError as error:
        reason = error.reason.split(":")[0]
        raise InputError(f"The network {rule.network} does not fit: {reason}. Use fewer layers.") from None
    return rule


def rows_table(rule: Rule) -> str:
    """Where the engine's rows go."""
    network = rule.network
    if not isinstance(rule, LayeredRule):
        return f"{rule.name} uses {compile_or_refuse(rule).compiled.rows_used:,} of the {isa.ROWS:,} rows."
    rows = network.rows(rule.lanes)
    shapes = ["x".join(map(str, shape)) if shape[:2] != (1, 1) else shape[2] for shape in network.shapes]
    lines, free = [f"{'layer':<24}{'neurons':>12}{'rows used':>11}{'rows free':>11}"], isa.ROWS
    for (name, used), shape in zip(rows.items(), [*shapes, network.classes], strict=True):
        free -= used
        lines.append(f"{name:<24}{shape:>12}{used:>11,}{free:>11,}")
    return "\n".join([*lines, f"{'total':<36}{sum(rows.values()):>11,}{free:>11,}"])
