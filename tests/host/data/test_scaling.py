import math
from dataclasses import asdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.data.scaling import IDENTITY, Scaling
from spikeloom.data.sources import find_splits

DIGITS = find_splits("mnist-small").test().items[..., None]


def test_digits_come_back_from_inversion_and_from_any_range():
    assert Scaling.fit(DIGITS) == IDENTITY
    for changed in (255 - DIGITS, DIGITS / 255 - 0.5, DIGITS.astype(np.uint16) * 16 + 1000):
        assert np.array_equal(Scaling.fit(changed)(changed), DIGITS)


def test_photographs_keep_both_sides_of_their_background():
    photographs = np.random.default_rng(0).normal(128, 30, (50, 8, 8, 3))
    assert (Scaling.fit(photographs)(photographs) == 0).mean() < 0.01


def test_a_coloured_background_costs_no_spikes():
    red_on_blue = np.concatenate([DIGITS, 0 * DIGITS, 255 - DIGITS], axis=3)
    assert np.array_equal(Scaling.fit(red_on_blue)(red_on_blue), DIGITS * np.array([1, 0, 1]))


def test_each_feature_gets_the_whole_range_despite_an_outlier():
    features = np.random.default_rng(0).uniform(-1, 1, (500, 3)) * [1e-6, 1e6, 0]
    features[0, 0] = 9999
    intensities = Scaling.fit(features)(features)
    assert (intensities[:, :2].std(axis=0) > 65).all()
    assert not intensities[:, 2].any()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 2), min_size=1, max_size=8))
def test_the_stored_formula_gives_the_same_intensities(rows):
    stored = asdict(Scaling.fit(np.array(rows)))
    by_hand = [
        [
            math.floor(min(255, max(0, (v - stored["offset"][i]) * stored["gain"][i] + 0.5)))
            for i, v in enumerate(row)
        ]
        for row in rows
    ]
    assert Scaling(**stored)(np.array(rows)).tolist() == by_hand
