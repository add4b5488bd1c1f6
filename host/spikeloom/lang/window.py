"""Reading and writing the window: the part of the board's memory that a call is given."""

from spikeloom_fw.packets import TO_FETCH, TO_POINTER, TO_WINDOW
from spikeloom_overlay import isa

from .functions import put
from .scalars import Number, Whole
from .trace import RuleError
from .vectors import Sum

MOST_FETCHED = (1 << isa.FETCH_BITS) - 1


def fetch(address: Whole, count: Whole) -> None:
    """Ask for words of the window, which `read`, `input_words` and `encode` then take like a packet's.

    The packet must have been read to its end. The program goes on while the words come.

    Args:
        address: That of the first word.
        count: How many. At most 1,023 may have been fetched and not yet read.
    """
    if not isinstance(count, Number) and not 0 <= count <= MOST_FETCHED:
        raise RuleError(f"a fetch has 0 to {MOST_FETCHED:,} words, not {count}: fetch and read them in parts")
    put(TO_POINTER, address)
    put(TO_FETCH, count)


def store(address: Whole, *values: Sum | Whole) -> None:
    """Write words of the window, one after another.

    Args:
        address: That of the first word.
        *values: Scalars or totals, or a total for each event, such as `vector.at(each(128))`.
    """
    put(TO_POINTER, address)
    for value in values:
        put(TO_WINDOW, value)
