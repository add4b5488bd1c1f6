"""Functions of vectors and scalars."""

from dataclasses import replace
from typing import Any

from spikeloom_fw.packets import TO_REPLY, TO_WINDOW
from spikeloom_overlay import isa
from spikeloom_overlay.isa import Mode, Op

from .control import loop
from .scalars import Input, Number, Whole, as_c
from .trace import RuleError, current
from .vectors import Flag, Lanes, Mask, Row, Sum, Vector, computed, known_form, select, total, where


def _in_mode(value: Vector, mode: Mode) -> Vector:
    form = value.form[0] if isinstance(value, Vector) and value.form and value.form[1] else None
    if form is None or form.mode != Mode.FLOOR:
        raise RuleError("this takes a multiply-add written in place, such as `a * b + c`")
    return computed(replace(form, mode=mode))


def rounded(product: Vector) -> Vector:
    """A `product` such as `a * b + c` rounded to nearest, halves upward, instead of down."""
    return _in_mode(product, Mode.NEAREST)


def stochastic(product: Vector) -> Vector:
    """A `product` rounded at random. Each statement that uses it draws once, for all lanes."""
    return _in_mode(product, Mode.RANDOM)


def wrapping(value: Vector) -> Vector:
    """A sum, `value`, that wraps at 24 bits instead of saturating."""
    return _in_mode(value, Mode.WRAP)


def congruential(state: Vector, increment: Any = 0) -> Vector:
    """The next `state` of a 24-bit random generator in each lane. With no `increment`, start it odd."""
    product = state.times(69_069)
    return product if isinstance(increment, int) and not increment else wrapping(product + increment)


def accumulate(product: Vector, start: Any = 0) -> Vector:
    """`start` plus a `product` summed over its events, in 48 bits, rounded and saturated once."""
    form = known_form(product)
    if form is None or form.events is None or not (isinstance(form.c, int) and form.c == 0):
        raise RuleError(
            "`accumulate` takes one product for each event, such as `weights[event] * event.value`"
        )
    if form.mode == Mode.LOW:
        return computed(replace(form, reduce=True)) + start
    return computed(replace(form, c=Vector(start) if isinstance(start, Row) else start, reduce=True))


def maximum(first: Any, second: Any) -> Any:
    """The larger of `first` and `second`: lane by lane, or of two scalars."""
    if isinstance(first, Lanes) or isinstance(second, Lanes):
        return select(first < second, second, first)
    gap = second - first
    return second - (gap & gap >> 31)


def minimum(first: Any, second: Any) -> Any:
    """The smaller of `first` and `second`: lane by lane, or of two scalars."""
    if isinstance(first, Lanes) or isinstance(second, Lanes):
        return select(first < second, first, second)
    gap = second - first
    return first + (gap & gap >> 31)


def clip(value: Any, low: Any, high: Any) -> Any:
    """`value`, a vector or a scalar, raised to at least `low` and cut to at most `high`."""
    if not isinstance(value, Lanes):
        return minimum(maximum(value, low), high)
    result = select(value < low, low, value)
    with current().setting("mask", None), where(value > high):
        result.set(high)
    return result


def highest(
    value: Lanes, among: Mask | None = None, *, bits: int = isa.REGISTER_BITS, ignore: int = 0
) -> Flag:
    """The flag of the lanes that hold the largest value, by a binary search of about 30 cycles a bit.

    Args:
        value: What is compared.
        among: The lanes that take part, at least one; by default all.
        bits: The signed bits that the values fit.
        ignore: How many of the lowest bits do not matter.
    """
    among = Flag(True) if among is None else among
    best, level, step = Vector(-(1 << bits - 1)), Vector(0), Vector(1 << bits - 2)
    with current().setting("mask", None), loop(bits - ignore):
        reached = total(1, (value >= level) & among) > 0
        with where(reached):
            best.set(level)
        level += select(reached, step, -step)
        step.set(step * 0.5)
    return Flag((value >= best) & among)


def read() -> Number:
    """The packet's next word."""
    return Input()


def send(value: Sum | Whole) -> None:
    """Add a `value` to the reply: a scalar, a total, or one total for each event."""
    put(TO_REPLY, value)


def put(to: int, value: Sum | Whole) -> None:
    if isinstance(value, Sum) and value.form[2] and to <= TO_WINDOW:
        form, mask = value.again()
        form.emit(Op.SEND, mask, dest=to)
    else:
        current().emit(op=Op.WRITE, dest=to, **as_c(value.scalar if isinstance(value, Sum) else value))


def seed_rounding(seed: Whole) -> None:
    """Restart the draws of `stochastic` from a `seed`. With 0 it rounds to nearest."""
    current().emit(op=Op.SEED, **as_c(seed))
