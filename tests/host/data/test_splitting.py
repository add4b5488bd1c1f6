import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core.errors import InputError
from spikeloom.data.copies import near_copies
from spikeloom.data.features import from_array
from spikeloom.data.samples import Samples
from spikeloom.data.schema import Expected
from spikeloom.data.splitting import digests, hold_out, method_for

quick = settings(max_examples=50, derandomize=True, deadline=None)
SIZES = st.lists(st.integers(2, 40), min_size=2, max_size=6)
LABELS = np.repeat([0, 1, 2], 100)


def split(samples, method="random", seed=0, barred=None):
    barred = np.zeros(len(samples), bool) if barred is None else barred
    return hold_out(samples, method, 0.2, seed, digests(samples.items), barred)


def numbered(sizes):
    return Samples.labelled(np.arange(sum(sizes))[:, None], np.repeat(range(len(sizes)), sizes), "")


def surveyed(*columns, labels=LABELS, **expected):
    noise = np.random.default_rng(1).normal(size=(len(labels), 3))
    return from_array(Samples.labelled(np.c_[*columns, noise], labels, ""), "", Expected(**expected))


@quick
@given(sizes=SIZES, seed=st.integers(0, 99))
def test_a_hold_out_is_disjoint_stratified_and_seeded(sizes, seed):
    samples = numbered(sizes)
    train, test, *_ = split(samples, seed=seed)
    assert (train != test).all()
    assert np.bincount(samples.labels[test]).tolist() == [max(1, round(size / 5)) for size in sizes]
    assert np.array_equal(test, split(samples, seed=seed).test)


@quick
@given(sizes=SIZES, seed=st.integers(0, 99), method=st.sampled_from(["random", "time", "group"]))
def test_what_was_learnt_is_never_held_out_and_every_class_is_learnt(sizes, seed, method):
    samples = numbered([size + 10 for size in sizes])
    groups = np.arange(len(samples)) // 2
    barred = np.random.default_rng(seed).random(len(samples))[groups] < 0.3
    train, test, *_ = split(Samples(**vars(samples) | {"groups": groups}), method, seed, barred)
    assert not (test & (train | barred)).any()
    assert len(set(samples.labels[train])) == len(sizes)
    assert method != "group" or not set(groups[train]) & set(groups[test])


@quick
@given(sizes=SIZES, copies=st.integers(2, 5))
def test_copies_stay_on_one_side(sizes, copies):
    samples = numbered(sizes).take(np.tile(np.arange(sum(sizes)), copies))
    train, test, *_ = split(samples)
    assert not set(samples.items[train, 0]) & set(samples.items[test, 0])


def test_a_digest_follows_the_values_and_not_their_type():
    x = np.random.default_rng(0).integers(2, size=(5000, 64), dtype=np.uint8)
    assert len(set(digests(x))) == 5000
    assert np.array_equal(digests(x), digests(np.where(x, 1.0, -0.0).reshape(-1, 8, 8)))
    assert digests(np.array([[1.5, np.nan]])).tolist() == [
        6955857669965812544
    ]  # runs store them, so they may never change


RNG = np.random.default_rng(0)
LEAKS = {
    "counter": np.arange(300),
    "countdown": 900 - 3 * np.arange(300),
    "seconds": np.arange(300) * 0.02,
    "jittery clock": np.cumsum(RNG.uniform(0.8, 1.2, 300)),
    "sessions with pauses": np.arange(300) * 10 + LABELS * 50_000,
    "ids with gaps": np.cumsum(RNG.integers(1, 900, 300)),
    "shuffled ids by class": np.concatenate([1000 * c + RNG.permutation(100) for c in range(3)]),
    "epoch milliseconds": 1.7e12 + np.cumsum(RNG.exponential(500, 300)),
    "counter for each class": np.tile(np.arange(100), 3),
}
DOUBTFUL = {
    "uneven clock": np.cumsum(RNG.exponential(1, 300)),
    "patients in order": np.arange(300) // 10,
    "patients by any number": np.repeat(RNG.permutation(9999)[:30], 10),
    "patients, mixed": np.concatenate([RNG.choice(ids, 100) for ids in RNG.permutation(30).reshape(3, 10)]),
}
FEATURES = {
    "normal": RNG.normal(LABELS, 1),
    "whole": RNG.integers(18, 90, 300),
    "wide and whole": RNG.integers(0, 10**6, 300),
    "the class itself": LABELS,
    "levels of an experiment": np.tile(np.arange(5), 60),
    "mostly zero": RNG.exponential(1, 300) * (RNG.random(300) < 0.05),
    "a threshold": RNG.integers(30, size=300) + 30 * LABELS,
}


@pytest.mark.parametrize("name", LEAKS)
@pytest.mark.parametrize("copies", [1, 3])
def test_a_counter_or_a_clock_is_known_by_its_values(name, copies):
    rows = np.repeat(np.arange(300), copies)
    noise = np.random.default_rng(1).normal(size=(300, 3))
    samples = Samples.labelled(np.c_[LEAKS[name], noise][rows], LABELS[rows], "")
    assert from_array(samples, "", Expected()).schema.positions == [1, 2, 3]
    assert from_array(samples, "", Expected(keep=["1"])).schema.positions == [0, 1, 2, 3]


@pytest.mark.parametrize("name", DOUBTFUL)
def test_what_may_be_a_leak_or_a_feature_is_refused(name):
    with pytest.raises(InputError, match=r"--ignore '1'.*--keep '1'"):
        surveyed(DOUBTFUL[name])
    assert surveyed(DOUBTFUL[name], ignore=["1"]).schema.positions == [1, 2, 3]


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_is_kept(name):
    samples = surveyed(FEATURES[name])
    assert (samples.schema.left_out, method_for(samples)) == ({}, "random")


def test_a_table_sorted_by_a_feature_is_no_log():
    size = np.sort(RNG.normal(size=300))
    samples = surveyed(size, size + RNG.normal(0, 0.3, 300), labels=RNG.integers(2, size=300))
    assert (samples.schema.left_out, method_for(samples)) == ({}, "random")


def test_a_log_is_held_out_by_time_even_if_it_was_shuffled():
    order, drift = RNG.permutation(300), np.cumsum(RNG.normal(size=300))
    samples = surveyed(order, drift[order], labels=order // 25 % 2)
    train, test, *_ = split(samples, method_for(samples))
    for label in (0, 1):
        own = samples.labels == label
        assert order[train & own].max() < order[test & own].min()


def test_copies_under_ids_of_their_own_are_still_copies():
    x = np.c_[np.arange(900), np.repeat(RNG.normal(size=(300, 4)), 3, axis=0)]
    samples = from_array(Samples.labelled(x, np.repeat(LABELS, 3), ""), "", Expected())
    assert samples.schema.positions == [1, 2, 3, 4]
    assert "copies on one side" in split(samples, method_for(samples)).how


def test_overlapping_windows_are_a_log():
    signal = np.cumsum(RNG.normal(size=(3100, 3)), axis=0)
    windows = np.stack([signal[start : start + 100] for start in range(0, 3000, 10)])
    for items, method in ((windows, "time"), (RNG.permutation(windows), "random")):
        assert method_for(from_array(Samples.labelled(items, LABELS, ""), "", Expected())) == method


@pytest.mark.parametrize("shape", [(20, 1), (300, 1), (5000, 1), (5000, 2), (300, 8)])
def test_rows_that_are_merely_close_are_no_copies(shape):
    assert len(set(near_copies(RNG.normal(size=shape), [False] * shape[1]))) == shape[0]


def test_a_steady_state_is_no_set_of_copies():
    rows = RNG.normal(size=(1000, 4)) * np.where(np.arange(1000) < 200, 1e-4, 1)[:, None]
    assert len(set(near_copies(rows, [False] * 4))) > 990
