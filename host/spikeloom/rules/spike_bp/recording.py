"""The hidden spikes of one sample, for rasters and tests."""

from collections.abc import Mapping

import numpy as np

from spikeloom.chip import Chip
from spikeloom.link import connect
from spikeloom_overlay.isa import ONE

from . import packets
from .rule import SpikeBP


def hidden_spikes(rule: SpikeBP, tensors: Mapping[str, np.ndarray], sample: np.ndarray) -> list[np.ndarray]:
    """For each hidden layer, spikes of -1, 0 or 1 by (step, y, x, channel). It runs on a twin of its own."""
    network = rule.network
    recorder = SpikeBP(network, rule.recipe, rule.lanes, record=True)
    with connect("twin", lanes=rule.lanes) as device:
        chip = Chip(device, recorder.compiled)
        chip.load({name: tensors[name] for name in network.tensor_shapes})
        room = 2 + sum(network.steps * len(layer.errors) * rule.lanes for layer in recorder.hidden)
        words = device.call(packets.packet(network, sample[None], head=packets.header()), room)
    layers = []
    for place in (layer.place for layer in recorder.hidden):
        height, width, channels = place.grid.shape
        rates = np.zeros((network.steps, height, width, place.tiles, place.group), np.int32)
        for tile, y, x in np.ndindex(place.tiles, height, -(-width // place.packed)):
            part = rates[:, y, x * place.packed : (x + 1) * place.packed, tile]
            part[:], words = words[: part.size].reshape(part.shape), words[part.size :]
        counts = rates.reshape(network.steps, height, width, -1)[..., :channels] // (ONE // network.steps)
        layers.append(np.diff(counts, axis=0, prepend=0))
    return layers
