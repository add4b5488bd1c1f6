"""Micromouse contest files: posts, `---` and `|` walls, four characters and two lines a cell."""

import math
import re
from collections.abc import Iterator
from itertools import product

from spikeloom.core.errors import InputError
from spikeloom.worlds.maze.arena import Arena, Goal
from spikeloom.worlds.maze.geometry import Box

CELL = 16
HALF_WALL = 1
GOAL_RADIUS = 12
MAX_SIDE = 64  # cells; contests go up to 32
POSTS = "o+."
EDGE = re.compile(rf"\s*[{POSTS}](---[{POSTS}])+\s*", re.IGNORECASE)

Cell = tuple[int, int]  # column from the left and row from the bottom, both from 0


def parse_micromouse(text: str, name: str, goal: tuple[Cell, ...] = ()) -> Arena:
    """`goal` replaces the cells marked G. Without an S, the start is the bottom left cell."""
    grid, numbers = _grid(text, name)
    columns, rows = len(grid[0]) // 4, len(grid) // 2
    upward = grid[::-1]
    marks = {(x, y): upward[2 * y + 1][4 * x + 1 : 4 * x + 4] for x in range(columns) for y in range(rows)}

    def place(cell: Cell) -> str:
        return f"cell {cell[0]},{cell[1]} (line {numbers[-2 - 2 * cell[1]]}, column {4 * cell[0] + 3})"

    goals = sorted(set(goal) or (cell for cell, mark in marks.items() if "g" in mark))
    if not goals:
        raise InputError(f"{name} marks no goal. Put a G in a cell, or give one as --goal COLUMN,ROW.")
    for x, y in goals:
        if (x, y) not in marks:
            raise InputError(
                f"The goal {x},{y} is outside {name}, whose cells run from 0,0 at the bottom left "
                f"to {columns - 1},{rows - 1}."
            )
    starts = [cell for cell, mark in marks.items() if "s" in mark] or [(0, 0)]
    if len(starts) > 1:
        raise InputError(f"{name} has starts in {place(starts[0])} and {place(starts[1])}. Keep one S.")

    boxes = tuple(_walls(upward))
    start = (CELL * (starts[0][0] + 0.5), CELL * (starts[0][1] + 0.5))
    marked = None if starts[0] in goals else start
    arena = Arena(CELL * columns, CELL * rows, boxes, _goals(goals, upward), CELL, marked)
    if arena.shortest_distance(*start) == math.inf:
        raise InputError(
            f"{name}: the goal in {place(goals[0])} cannot be reached from the start in {place(starts[0])}. "
            "Open a wall between them."
        )
    return arena


def _grid(text: str, name: str) -> tuple[list[str], list[int]]:
    """The drawing in lower case, without titles, notes, empty lines or indent; and its line numbers."""
    lines = [(n, line.rstrip().lower()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    drawn = [
        i for i, (_, line) in enumerate(lines) if re.match(rf"\s*([{POSTS}](---|   [{POSTS}])|\|)", line)
    ]
    for number, line in lines:
        if re.fullmatch(rf"\s*[{POSTS}](--?[{POSTS}])+", line):
            raise InputError(f"{name}, line {number}: the cells are too narrow. Draw each wall as `o---o`.")
    if not drawn:
        raise InputError(f"{name} is not a micromouse maze: no line starts with `o---`. See docs/maze.md.")
    lines = lines[drawn[0] : drawn[-1] + 1]
    for number, line in lines[0], lines[-1]:
        if not EDGE.fullmatch(line):
            raise InputError(f"{name}, line {number}: the outer wall `o---o---o` is broken or missing here.")
    grid, numbers = [line.lstrip() for _, line in lines], [number for number, _ in lines]
    width = len(grid[0])
    if max(width // 4, len(grid) // 2) > MAX_SIDE or len(grid) < 3:
        raise InputError(
            f"{name} has {width // 4} x {len(grid) // 2} cells; each side takes 1 to {MAX_SIDE}."
        )
    for index, (line, number) in enumerate(zip(grid, numbers, strict=True)):
        if len(line) != width:
            raise InputError(
                f"{name}, line {number}: the row has {len(line)} characters, but line {numbers[0]} has "
                f"{width}. Each cell takes four, and the last wall one."
            )
        pattern, expected = (
            (r"(?:[| ][ sg]{3})*(?:\|$)?", "`|`, S, G or spaces")
            if index % 2
            else (rf"(?:[{POSTS}](?:---|   ))*(?:[{POSTS}]$)?", "a post, then `---` or three spaces")
        )
        good = len(re.findall(pattern, line)[0])
        if good < width:
            raise InputError(
                f"{name}, line {number}, column {good + 1}: found {line[good : good + 4]!r} "
                f"where the maze needs {expected}."
            )
    return grid, numbers


def _walls(upward: list[str]) -> Iterator[Box]:
    """One box for each straight run of wall. A post that no wall touches is left out."""

    def box(left: int, bottom: int, right: int, top: int) -> Box:
        return (
            CELL * left - HALF_WALL,
            CELL * bottom - HALF_WALL,
            CELL * right + HALF_WALL,
            CELL * top + HALF_WALL,
        )

    for y, line in enumerate(upward[::2]):
        for run in re.finditer("-+", line[2::4]):
            yield box(run.start(), y, run.end(), y)
    for x in range(len(upward[0]) // 4 + 1):
        for run in re.finditer(r"\|+", "".join(line[4 * x] for line in upward[1::2])):
            yield box(x, run.start(), x, run.end())


def _goals(cells: list[Cell], upward: list[str]) -> tuple[Goal, ...]:
    """One goal in the middle of an open block of cells, as contests have it; else one in each cell."""

    def goal(left: int, bottom: int, right: int, top: int) -> Goal:
        box = (CELL * left, CELL * bottom, CELL * (right + 1), CELL * (top + 1))
        return Goal((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, GOAL_RADIUS, box)

    (left, bottom), (right, top) = cells[0], cells[-1]
    is_block = cells == list(product(range(left, right + 1), range(bottom, top + 1)))
    inside = "".join(line[4 * left + 1 : 4 * right + 4] for line in upward[2 * bottom + 1 : 2 * top + 2])
    if is_block and not re.search("[-|]", inside):
        return (goal(left, bottom, right, top),)
    return tuple(goal(*cell, *cell) for cell in cells)
