"""Even and odd rows are two banks. Arrays that one event loop reads together must start in different ones."""

from dataclasses import replace

from spikeloom_overlay import hazards, isa

from .trace import NoRoomError, Operation, RuleError, Trace


def spread_over_banks(trace: Trace) -> None:
    """Move arrays by a row where that is needed, and the instructions that reach them."""
    operations = [operation for block in trace.blocks + trace.entry_blocks for operation in block.operations]
    pairs = [operation for operation in operations if hazards.reads_other_row(operation.instruction)]
    if not pairs:
        return
    is_odd, moves = _odd_moves(pairs), {}
    up = down = 0  # constants lie at the top, so they make room downward
    for array in trace.arrays:
        is_constant = array in trace.constant_arrays
        gap = is_odd.get(array.rows, down if is_constant else up) - (down if is_constant else up) & 1
        up, down = (up, down - gap) if is_constant else (up + gap, down)
        moves[array.rows] = down if is_constant else up
        array.rows = _moved(array.rows, moves[array.rows])
    trace.rows_used, trace.constant_rows = trace.rows_used + up, trace.constant_rows - down
    if trace.rows_used + trace.constant_rows > isa.ROWS:
        raise NoRoomError("arrays that a loop reads together need a free row between them", pairs[0].line)
    for operation in operations:
        i = operation.instruction
        move = moves.get(i.rows, 0)
        if hazards.reads_other_row(i):
            other = moves[i.other_rows]
            i = replace(i, c=i.c + other - move, other_rows=_moved(i.other_rows, other))
        operation.instruction = replace(i, row=(i.row + move) % isa.ROWS, rows=_moved(i.rows, move))


def _odd_moves(pairs: list[Operation]) -> dict[range, int]:
    """For the rows of each array in a pair, whether it must move by an odd number."""
    is_odd: dict[range, int] = {}
    waiting = list(pairs)
    while waiting:
        linked = (
            each for each in waiting if is_odd.keys() & {each.instruction.rows, each.instruction.other_rows}
        )
        operation = next(linked, waiting[0])
        waiting.remove(operation)
        i = operation.instruction
        known, other = (i.other_rows, i.rows) if i.other_rows in is_odd else (i.rows, i.other_rows)
        needed = is_odd.setdefault(known, 0) ^ (i.c + 1) % 2
        if is_odd.setdefault(other, needed) != needed:
            raise RuleError(
                "two rows of one event must be an odd number apart, and the other loops over these arrays "
                "put them an even number apart: start one of them a row later, with `after(1)`",
                operation.line,
            )
    return is_odd


def _moved(rows: range, by: int) -> range:
    return range(rows.start + by, rows.stop + by)
