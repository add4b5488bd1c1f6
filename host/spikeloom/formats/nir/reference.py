"""A NIR graph run node by node in floating point: the score before a conversion to the engine."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from spikeloom.formats.nir.chain import LINEAR, SPIKING, Chain, Node, read_chain
from spikeloom.formats.nir.linear import Shape, for_each_channel, linear_map


def run_chain(chain: Chain, spikes: np.ndarray, subtract: bool = False) -> np.ndarray:
    """From input spikes (steps, samples, *chain.shape) to the last node's output in each step.

    NIR's neurons reset to `v_reset`; with `subtract` they lose their threshold instead.
    """
    values, shape = spikes.astype(np.float32), chain.shape
    for node in chain.nodes:
        if node.kind not in LINEAR:
            values = _neurons(chain, node, shape, values, subtract)
        elif step := linear_map(node, shape):
            shape = step.shape
            values = step(values.reshape(-1, *values.shape[2:])).reshape(*values.shape[:2], *shape)
    return values


def _neurons(chain: Chain, node: Node, shape: Shape, currents: np.ndarray, subtract: bool) -> np.ndarray:
    def spread(values: np.ndarray) -> np.ndarray:
        return for_each_channel(node, values, shape).reshape(-1, *[1] * len(shape[1:])).astype(np.float32)

    decay, gain, drift = map(spread, chain.dynamics(node))
    fires = node.kind in SPIKING
    threshold, reset = (spread(node.ir.v_threshold), spread(node.ir.v_reset)) if fires else (np.inf, 0)
    potential, outputs = np.zeros_like(currents[0]), np.empty_like(currents)
    for step, current in enumerate(currents):
        potential = decay * potential + gain * current + drift
        fired = potential > threshold
        outputs[step] = fired if fires else potential
        potential = np.where(fired, potential - threshold if subtract else reset, potential)
    return outputs


def classify(
    source: Any, batches: Iterable[np.ndarray], *, subtract: bool = False, dt: float | None = None
) -> np.ndarray:
    """The output with the largest sum over time, for spikes of shape (samples, steps, y, x, channel)."""
    chain, guesses = read_chain(source, dt), []
    for spikes in batches:
        inputs = spikes.transpose(1, 0, 4, 2, 3).reshape(spikes.shape[1], len(spikes), *chain.shape)
        guesses.append(run_chain(chain, inputs, subtract).sum(axis=0).reshape(len(spikes), -1).argmax(axis=1))
    return np.concatenate(guesses)
