"""Spike-BP's equations in plain NumPy. Spikes are exact; errors and updates are real numbers, unrounded."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

ONE = 1 << 16


def xorshift(state):
    for shift in (13, -17, 5):
        state ^= (state << shift if shift > 0 else state >> -shift) & 0xFFFFFFFF
    return state


def encode(pixels, steps, code, seed, nibbles=False):
    """Spikes by (step, pixel). Each draw gives four pixels their phases."""
    draws = [seed := xorshift(seed) for _ in range(-(-len(pixels) // 4))]
    phases = (np.array(draws, "<u4").view(np.uint8)[: len(pixels)] ^ 128).astype(int)
    if nibbles:  # or eight, in 16 levels
        halves = np.array(draws, "<u4")[:, None] >> np.arange(0, 32, 4, dtype="u4") & 15
        pixels, phases = np.round(pixels / 17) * 17, (halves.ravel()[: len(pixels)] ^ 8).astype(int) * 16 + 8
    totals = (pixels.astype(int) * np.arange(steps + 1)[:, None] + phases) >> 8
    return (
        np.diff(totals, axis=0) if code == "spread" else (np.arange(steps)[:, None] >= steps - totals[-1]) * 1
    )


def shifted(spikes, offset):
    """Each input takes the spikes of the one `offset` further on."""
    padded = np.pad(spikes, ((0, 0), (abs(offset), abs(offset))))
    return padded[:, abs(offset) + offset :][:, : spikes.shape[1]]


def patches(x, layer):
    """From (..., y, x, channel) to (..., y, x, the inputs that each position sees)."""
    if not layer.kernel:
        return x.reshape(*x.shape[:-3], 1, 1, -1)
    x = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(layer.padding,) * 2] * 2 + [(0, 0)])
    windows = sliding_window_view(x, (layer.kernel,) * 2, axis=(-3, -2))[
        ..., :: layer.stride, :: layer.stride, :, :, :
    ]
    windows = np.moveaxis(windows, -3, -1)
    return windows.reshape(*windows.shape[:-3], -1)


def fire(currents, neuron):
    """Spikes by step, and the last potential."""
    potential, count, spikes = np.zeros(currents.shape[1:], int), 0, []
    for current in currents:
        potential = np.floor(potential * neuron.decay + 0.5).astype(int) + current
        plus = potential >= neuron.threshold
        minus = (potential <= -neuron.threshold) & (count > 0) & neuron.negative_spikes
        spikes.append(plus * 1 - minus)
        potential = potential - spikes[-1] * neuron.threshold
        potential[plus & (neuron.reset == "zero")] = 0
        count += spikes[-1]
    return np.array(spikes), potential


def parameters(tensors, number, layer, channels):
    """A layer's weights by (input, channel), its leaks and its neuron. Pooling is a fixed convolution."""
    if f"hidden{number}.weights" in tensors:
        weights = tensors[f"hidden{number}.weights"].reshape(-1, layer.channels).astype(int)
        return weights, tensors[f"hidden{number}.leaks"], layer.neuron
    is_max, inputs = str(layer).startswith("max"), layer.kernel**2
    weights = np.tile(np.eye(channels, dtype=int), (inputs, 1)) * (ONE if is_max else -(-ONE // inputs))
    return weights, 0, replace(layer.neuron, reset="zero") if is_max else layer.neuron


def forward(network, tensors, spikes):
    """The spikes of the input and of each layer, each layer's last potential, and the scores."""
    activity, potentials = [spikes.reshape(network.steps, *network.shape)], []
    for number, layer in enumerate(network.layers, 1):
        weights, leaks, neuron = parameters(tensors, number, layer, activity[-1].shape[-1])
        out, potential = fire(patches(activity[-1], layer) @ weights - leaks, neuron)
        activity.append(out)
        potentials.append(potential)
    scores = activity[-1].mean(0).ravel() @ tensors["output.weights"] - tensors["output.leaks"]
    return activity, potentials, scores


def changes(network, recipe, tensors, spikes, label):
    """What one sample adds to each tensor."""
    activity, potentials, scores = forward(network, tensors, spikes)
    target = np.arange(network.classes) == label
    error = np.clip(scores - target * ONE, -ONE, ONE)
    if recipe.hinge:
        error = np.where(target, np.minimum(error, 0), np.maximum(error, 0))
    if abs(error).max() <= recipe.dead_zone * ONE:
        error = 0 * error
    rate = 2.0**-recipe.output_shift
    result = {"output.weights": -rate * np.outer(activity[-1].mean(0), error), "output.leaks": rate * error}
    error = (tensors["output.weights"] @ error / ONE).reshape(potentials[-1].shape)
    for number, layer in reversed(list(enumerate(network.layers, 1))):
        count, potential = activity[number].sum(0), potentials[number - 1]
        wide = ((count > 0) | (potential > 0)) & (potential < layer.neuron.threshold)
        error = (error * (wide if recipe.wide_gate else count > 0)).reshape(-1, count.shape[-1])
        rate = 2.0 ** -(recipe.hidden_shift if number > 1 else recipe.first_shift)
        source = activity[number - 1].mean(0)
        weights = parameters(tensors, number, layer, source.shape[-1])[0]
        if (name := f"hidden{number}.weights") in tensors:
            seen = patches(source, layer).reshape(len(error), -1)
            result[name] = -rate * (seen.T @ error).reshape(tensors[name].shape)
            result[f"hidden{number}.leaks"] = rate * error.sum(0)
        places = patches(np.arange(1, source.size + 1).reshape(source.shape), layer)  # 0 in the padding
        passed = error @ weights.T / ONE
        error = np.bincount(places.ravel(), passed.ravel(), source.size + 1)[1:].reshape(source.shape)
    return {name: change * (recipe.learn_leaks or "weights" in name) for name, change in result.items()}
