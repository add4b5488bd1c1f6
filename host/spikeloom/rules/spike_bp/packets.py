"""The packets of the Spike-BP program, and its replies.

A packet is a header, a count, and that many records. A record is a sample and then its label. The header is
0, to keep the last settings, or 1 followed by a seed, a rate and whether to send scores.
"""

from typing import NamedTuple

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom_fw.packets import AER_MARK, AER_VALUE_SHIFT, RUN
from spikeloom_overlay.isa import GROUP_CELLS, ONE

from .geometry import input_grid, round_up
from .network import Network
from .rule import SEED_STRIDE

MAX_RATE = 2 - 1 / ONE
KEEP_SETTINGS = [RUN, 0]


def sample_seed(seed: int, number: int) -> int:
    """For a run's sample of that number, so that batches of any size give the same weights."""
    return (int(np.random.SeedSequence(seed).generate_state(1)[0]) + number * SEED_STRIDE) % (1 << 32)


def header(seed: int = 0, rate: float = 0, *, scores: bool = False) -> list[int]:
    """`rate` multiplies the recipe's learning rates. At 0 the samples are only scored, without noise."""
    if not 0 <= rate <= MAX_RATE:
        raise InputError(f"The rate multiplies the recipe's and is at least 0 and under 2, not {rate}.")
    word = round(rate * ONE)
    return [RUN, 1, seed if word else 0, word, int(scores)]


def prefix(seed: int = 0, rate: float = 0, *, scores: bool = False) -> np.ndarray:
    """The packet that gives the next stored block its settings."""
    return np.array([*header(seed, rate, scores=scores), 0], np.uint32)


def packet(
    network: Network, samples: np.ndarray, labels: np.ndarray | int = 0, head: list[int] = KEEP_SETTINGS
) -> np.ndarray:
    """Samples are uint8 of the network's shape; for events, spikes of shape (steps, ...) each."""
    steps = (network.steps,) if network.events else ()
    samples = samples.reshape(len(samples), *steps, *network.shape)
    if border := input_grid(network).border:
        samples = np.pad(samples, [(0, 0)] * (samples.ndim - 3) + [(border, border)] * 2 + [(0, 0)])
    samples = samples.reshape(len(samples), *steps, input_grid(network).cells)
    records = _event_records(samples, labels) if network.events else _picture_records(samples, labels)
    return np.concatenate([[*head, len(samples)], records], dtype=np.uint32, casting="unsafe")


def _picture_records(pictures: np.ndarray, labels: np.ndarray | int) -> np.ndarray:
    count, inputs = pictures.shape
    records = np.zeros((count, round_up(inputs, GROUP_CELLS) // 4 + 1), np.uint32)
    records.view(np.uint8)[:, :inputs], records[:, -1] = pictures, labels
    return records.ravel()


def _event_records(spikes: np.ndarray, labels: np.ndarray | int) -> np.ndarray:
    count, steps, inputs = spikes.shape
    words = np.empty((count, steps, inputs + 2), np.uint32)
    words[..., :inputs] = np.arange(inputs) | 1 << AER_VALUE_SHIFT
    words[..., -2], words[:, -1, -1] = AER_MARK, labels
    sent = np.zeros(words.shape, bool)
    sent[..., :inputs], sent[..., -2], sent[:, -1, -1] = spikes != 0, True, True
    return words[sent]


class Reply(NamedTuple):
    scores: (
        np.ndarray
    )  # (samples, classes) in Q16, from before each sample was learnt; empty unless asked for
    correct: int  # samples whose label alone had the highest score
    updated: int  # samples that changed the weights


def reply_words(network: Network, count: int, *, scores: bool) -> int:
    return 2 + count * network.classes * scores


def read_reply(network: Network, words: np.ndarray) -> Reply:
    return Reply(words[:-2].reshape(-1, network.classes), int(words[-2]), int(words[-1]))
