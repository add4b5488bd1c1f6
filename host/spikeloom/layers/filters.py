"""Initial weights that suit pictures, and owe nothing to the data."""

import numpy as np

from .placement import Shape

# As shares of a picture's side.
WIDTH, WAVELENGTH, REACH = 0.09, 0.26, 0.29


def gabor_filters(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """So many ripples in Gaussian spots on a picture of that `shape`, by (input, filter), of deviation 1.

    Each has a random place, direction and phase, and a random weight for each channel.
    """
    y, x = (
        (np.arange(side)[:, None] + 0.5) / side - 0.5 - rng.uniform(-REACH, REACH, count)
        for side in shape[:2]
    )
    y, direction, phase = y[:, None], *rng.uniform(0, 2 * np.pi, (2, count))
    along = y * np.sin(direction) + x * np.cos(direction)
    ripples = np.exp(-(y**2 + x**2) / (2 * WIDTH**2)) * np.cos(2 * np.pi * along / WAVELENGTH + phase)
    filters = (ripples[:, :, None] * rng.normal(size=(shape[2], count))).reshape(-1, count)
    return filters / np.sqrt(np.mean(filters**2, axis=0))
