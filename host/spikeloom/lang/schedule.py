"""List scheduling: fill each wait for a result with other work from the same block."""

from collections import defaultdict

from spikeloom_fw.packets import TO_WINDOW
from spikeloom_overlay import hazards, isa
from spikeloom_overlay.hazards import Place
from spikeloom_overlay.isa import Instruction, Mode, Op

from .trace import Block, Operation

Busy = dict[Place, int]  # cycles until each place is ready


_WINDOW = Place("window")


def _stores(i: Instruction) -> bool:
    return i.op in (Op.SEND, Op.WRITE) and i.dest == TO_WINDOW


def _written(i: Instruction) -> list[tuple[Place, int]]:
    """With the streams and the generator, which keep their order."""
    shared = {
        "input": hazards.takes_input(i) or hazards.fetches(i) or _stores(i),
        "output": i.op in (Op.SEND, Op.WRITE),
        "rounding": i.op == Op.SEED or i.mode == Mode.RANDOM,
    }
    # Like a read, a fetch waits for the encoder, so it follows the scans that give the encoder its time.
    after_scans = [(hazards.ALL_PLANES, 1)] * hazards.fetches(i)
    settling = [(_WINDOW, isa.WINDOW_CYCLES)] * _stores(i)
    return (
        hazards.writes(i)
        + after_scans
        + settling
        + [(Place(name), 1) for name, used in shared.items() if used]
    )


def _key(place: Place) -> tuple[str, int]:
    return place.kind, 0 if place.kind in ("row", "planes") else place.first


def _dependencies(operations: list[Operation]) -> list[dict[int, int]]:
    """For each operation, the later ones that must follow it, and by how many cycles."""
    followers: list[dict[int, int]] = [{} for _ in operations]
    touched: dict[tuple[str, int], list[tuple[int, Place, int]]] = defaultdict(list)  # latency 0: a read
    for number, operation in enumerate(operations):
        accesses = [(place, 0) for place in hazards.reads(operation.instruction)]
        accesses += [(_WINDOW, 0)] * hazards.fetches(operation.instruction)
        accesses += _written(operation.instruction)
        for place, writes in accesses:
            for earlier, other, latency in touched[_key(place)]:
                if (writes or latency) and place.overlaps(other):
                    gap = 1 if writes else latency
                    followers[earlier][number] = max(gap, followers[earlier].get(number, 0))
        if operation.instruction.op == Op.SCALAR:
            touched["row", 0] = [
                (n, p.after(operation.instruction), cycles) for n, p, cycles in touched["row", 0]
            ]
        for place, latency in accesses:
            touched[_key(place)].append((number, place, latency))
    if operations and operations[-1].instruction.op in (Op.BRANCH, Op.HALT):
        for each in followers[:-1]:
            each.setdefault(len(operations) - 1, 1)
    return followers


def _order(operations: list[Operation], busy: Busy, window: int) -> tuple[list[Operation], Busy]:
    followers = _dependencies(operations)
    urgency = [0] * len(operations)  # cycles from an operation until all that depends on it is ready
    for number in reversed(range(len(operations))):
        own = [latency for _, latency in hazards.writes(operations[number].instruction)]
        own += [isa.WINDOW_CYCLES] * hazards.fetches(operations[number].instruction)
        urgency[number] = max([1, *own, *(gap + urgency[each] for each, gap in followers[number].items())])
        urgency[number] += operations[number].instruction.least_cycles - 1
    ready_at = [
        max(
            [
                0,
                *(
                    left
                    for p, left in busy.items()
                    for read in hazards.reads(o.instruction)
                    if p.overlaps(read)
                ),
            ]
        )
        for o in operations
    ]
    blockers = [0] * len(operations)
    for each in followers:
        for follower in each:
            blockers[follower] += 1
    remaining, ordered, now, busy = list(range(len(operations))), [], 0, dict(busy)
    while remaining:
        free = (number for number in remaining[:window] if not blockers[number])
        chosen = min(free, key=lambda number: (max(now, ready_at[number]), -urgency[number]))
        remaining.remove(chosen)
        ordered.append(operations[chosen])
        now = max(now, ready_at[chosen]) + operations[chosen].instruction.least_cycles - 1
        for follower, gap in followers[chosen].items():
            blockers[follower] -= 1
            ready_at[follower] = max(ready_at[follower], now + gap)
        busy |= {place: now + latency for place, latency in hazards.writes(operations[chosen].instruction)}
        now += 1
    return ordered, {place: at - now for place, at in busy.items() if at > now}


def schedule(windows: dict[Block, int]) -> dict[Block, list[Operation]]:
    """Each block's new order. Its window bounds how far operations move, and so the values held at once."""
    orders = {}
    busy: Busy = {}
    for block, window in windows.items():
        if block.operations and block.operations[-1].target is block:  # a loop mostly follows itself
            carried = _order(block.operations, {}, window)[1]
            busy = {place: left - isa.BRANCH_CYCLES for place, left in carried.items()}
        orders[block], busy = _order(block.operations, busy, window)
    return orders
