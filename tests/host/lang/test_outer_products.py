"""Outer products and updates from a second array, at one row a cycle."""

import numpy as np
import pytest

from spikeloom.chip import Chip
from spikeloom.lang import (
    ONE,
    Array,
    Constant,
    Planes,
    Program,
    RuleError,
    Vector,
    accumulate,
    each,
    entry,
    lane,
    where,
)
from spikeloom.link import connect
from spikeloom_overlay.isa import CALL_CYCLES

DEVICES = ["twin", "twin?lanes=16", "rtl?lanes=8"]


def run(url, shapes, body, gap=0):
    """Random tensors before and after `body`, and its cycles. `gap` rows lie between the arrays."""
    with connect(url) as device:
        lanes, rng = device.lanes, np.random.default_rng(0)
        with Program(lanes) as program:
            state = {"post": Vector(name="post")}
            for name, rows in shapes.items():
                state[name] = Array(rows if name == "trace" else (rows, lanes), name=name)
                if gap:
                    Array((gap, lanes))
            with entry("go"):
                body(**state)
        chip = Chip(device, program.compiled)
        before = {
            name: rng.integers(-ONE // 2, ONE // 2, values.shape) for name, values in chip.save().items()
        }
        chip.load(before)
        device.counters()
        chip.call("go")
        cycles = device.counters()["cycles"] - CALL_CYCLES
        return before, chip.save(), cycles


@pytest.mark.parametrize("url", DEVICES)
def test_an_outer_product_of_168_rows(url):
    def body(post, w, trace):
        i = each(168)
        w[i] += post * trace.at(i)

    old, new, cycles = run(url, {"w": 168, "trace": 168}, body)
    assert np.array_equal(new["w"], old["w"] + (np.outer(old["trace"], old["post"]) >> 16))
    assert url != "twin" or cycles <= 168 + 2 * 8 + 1


@pytest.mark.parametrize("url", DEVICES)
def test_a_vectors_lanes_as_factors(url):
    def body(post, w, v):
        i = each(8)
        v[0] = Vector(accumulate(w[i] * post.at(i)))
        w[i] += post.at(i) * post
        post += 5
        w[i] *= post.at(i)

    old, new, _ = run(url, {"w": 8, "v": 1}, body)
    post = old["post"]
    assert np.array_equal(new["v"][0], post[:8] @ old["w"] >> 16)
    assert np.array_equal(
        new["w"], (old["w"] + (np.outer(post[:8], post) >> 16)) * (post[:8, None] + 5) >> 16
    )


@pytest.mark.parametrize("url", DEVICES)
@pytest.mark.parametrize("gap", [0, 1])
def test_two_rows_a_cycle_wherever_the_arrays_lie(url, gap):
    def body(post, w, e, copy):
        i = each(168)
        w[i] += e[i] * post
        e[i] = e[i] * 0.5 + copy[i]
        copy[i] = e[i] * post

    old, new, cycles = run(url, {"w": 168, "e": 168, "copy": 168}, body, gap)
    assert np.array_equal(new["w"], old["w"] + (old["e"] * old["post"] >> 16))
    assert np.array_equal(new["e"], (old["e"] >> 1) + old["copy"])
    assert np.array_equal(new["copy"], new["e"] * old["post"] >> 16)
    assert cycles <= 3 * 168 + 2 * 7


@pytest.mark.parametrize("rows", [8, 9])
def test_spikes_index_an_array_and_a_constant(rows):
    values = np.arange(rows * 128).reshape(rows, 128)

    def body(post, w):
        planes, table = Planes(32), Constant(values)
        planes.write(0, post > 0, count=8)
        spike = planes.scan(0, 8)
        w[spike] += table[spike] * spike.value

    old, new, _ = run("twin", {"w": 8}, body)
    assert np.array_equal(new["w"], old["w"] + values[:8] * (old["post"][:8, None] > 0))


def test_what_one_cycle_cannot_do_is_refused():
    def three_pairs(post, w, e, f):
        i = each(4)
        w[i] += e[i] * post
        e[i] += f[i] * post
        f[i] += w[i] * post

    def three_rows(post, w, e, f):
        i = each(4)
        w[i] = e[i] * post + f[i]

    def itself(post, w, e, f):
        i = each(3)
        w[i] += w.after(1)[i] * post

    def numbered(post, w, e, f):
        i = each(4)
        with where(lane(3)):
            w[i] += post * post.at(i)

    def too_long(post, w, e, f):
        w[0] = Vector(accumulate(post * post.at(each(129))))

    reasons = {
        too_long: "outside the engine's 128",
        three_pairs: "odd number apart",
        three_rows: "reaches one row",
        itself: "still writing",
        numbered: "by a flag",
    }
    for body, reason in reasons.items():
        with pytest.raises(RuleError, match=reason):
            run("twin", dict.fromkeys("wef", 4), body)
