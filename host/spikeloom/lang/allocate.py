"""Places variables in the engine's registers, flags, sums, scalars and inputs. Nothing spills."""

from collections import defaultdict
from dataclasses import replace

from spikeloom_overlay import isa
from spikeloom_overlay.isa import Instruction, Repeat, Source

from .liveness import effects, step_back
from .trace import SPACING, Block, Line, NoRoomError, Operation, Trace

_PLACES = {
    "register": range(isa.REGISTERS),
    "flag": range(1, isa.FLAGS),
    "sum": range(isa.SUMS),
    "scalar": range(1, isa.SCALARS),
    "input": range(isa.INPUTS),
}
_ADVICE = {
    "register": "keep some vectors in an Array",
    "flag": "compare again where a flag is needed",
    "sum": "copy some totals into vectors",
    "scalar": "keep some in the lanes of a vector",
    "input": "copy some words into scalars",
}


class CrowdedError(NoRoomError):
    def __init__(self, kind: str, line: Line, block: Block) -> None:
        room = f"all {len(_PLACES[kind])} {kind}s hold values that are still needed"
        super().__init__(f"{room}: {_ADVICE[kind]}", line)
        self.kind, self.block = kind, block


def allocate(
    orders: dict[Block, list[Operation]],
    live_after: dict[Block, set[int]],
    kinds: dict[int, tuple[str, Line]],
) -> dict[int, int]:
    """The place of each variable, by greedy colouring in the order of first writes."""
    interference: dict[int, set[int]] = defaultdict(set)
    for block, operations in orders.items():
        live = live_after[block].copy()
        for operation in reversed(operations):
            used, written, _ = effects(operation.instruction)
            repeats = operation.instruction.repeat != Repeat.ONCE
            for variable in written:
                for other in (live | used if repeats else live) - {variable}:
                    interference[variable].add(other)
                    interference[other].add(variable)
            step_back(operation.instruction, live)
    places = {0: 0}
    for block, operations in orders.items():
        for operation in operations:
            used, written, _ = effects(operation.instruction)
            for variable in sorted(each for each in used | written if each not in places):
                kind, line = kinds[variable]
                taken = {
                    places.get(other) for other in interference[variable] if other and kinds[other][0] == kind
                }
                free = [place for place in _PLACES[kind] if place not in taken]
                if not free:
                    raise CrowdedError(kind, line, block)
                places[variable] = free[0]
    return places


def renamed(i: Instruction, numbers: dict[int, int]) -> Instruction:
    """With other numbers for some or all of its variables."""
    names = ["dest", "flag", "when", "row_base", "lane_base", "start_base", "extent"]
    names += ["a"] * (i.op in isa.LANE_OPS) + ["b"] * (i.b_source != Source.IMMEDIATE)
    names += ["c"] * (i.c_source in (Source.SCALAR, Source.REGISTER, Source.SUM))
    changes = {}
    for name in names:
        within = getattr(i, name) % SPACING
        variable = getattr(i, name) - within
        changes[name] = numbers.get(variable, variable) + within
    if i.op in isa.LANE_OPS and not (i.b or i.b_source or i.a_is_row):
        changes["a"] = 0  # a product with 0 does not read it, so it may have been given no register
    return replace(i, **changes)


def unpool(trace: Trace, blocks: list[Block]) -> None:
    """Set each constant again in the block that uses it: a cycle or two, but no scalar held for good."""
    pool = trace.constants.operations
    for block in (each for each in blocks if each is not trace.constants):
        local: dict[int, int] = {}
        operations = []
        for operation in block.operations:
            for constant in sorted(effects(operation.instruction)[0] & set(trace.pool.values()) - set(local)):
                local[constant] = trace.variable("scalar", operation.line)
                settings = (each.instruction for each in pool if each.instruction.dest == constant)
                operations += [
                    replace(operation, instruction=renamed(i, local), target=None) for i in settings
                ]
            operations.append(replace(operation, instruction=renamed(operation.instruction, local)))
        block.operations = operations
