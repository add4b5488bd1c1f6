import contextlib
import itertools
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core.errors import InputError
from spikeloom.worlds.maze.arena import BUILT_IN, Arena, Goal
from spikeloom.worlds.maze.env import MazeEnv
from spikeloom.worlds.maze.files import load_arena
from spikeloom.worlds.maze.geometry import clear
from spikeloom.worlds.maze.micromouse import parse_micromouse
from spikeloom.worlds.place_cells import PlaceCells
from tools.random_maze import random_maze

EXAMPLES = Path(__file__).parents[3] / "examples"

# Cell 2,0 is walled off.
MAZE = """\
o---o---o---o
|         G |
o   o---o---o
| S     |   |
o---o---o---o
"""
ARENA = """\
width = 10
height = 6
goal = { x = 8, y = 1, radius = 0.5 }
[[walls]]
x = [5, 5.5]
y = [0, 4]
"""


def load(tmp_path, text, name="maze.txt", **options):
    (tmp_path / name).write_bytes(text.encode())
    return load_arena(tmp_path / name, **options)


@pytest.mark.parametrize("maze", [*BUILT_IN, EXAMPLES / "arena.toml", EXAMPLES / "micromouse.txt"])
def test_the_maze_is_a_gymnasium_environment(maze):
    check_env(gymnasium.make("spikeloom/Maze-v0", maze=str(maze)).unwrapped)


@pytest.mark.parametrize(
    ("maze", "start", "expected"),
    [
        ("open", (60, 50), 50 - 10),
        ("bar", (60, 34), math.hypot(35, 20) + 12 + math.hypot(35, 29) - 10),
        ("u", (60, 10), math.hypot(30, 20) + 60 + 12 + math.hypot(18, 30) - 10),
        ("u", (60, 62), 0),
        ("u", (35, 35), math.inf),
    ],
)
def test_shortest_distances_are_those_of_a_taut_string(maze, start, expected):
    assert BUILT_IN[maze].shortest_distance(*start) == pytest.approx(expected, abs=0.01)


def test_a_goal_cannot_be_entered_through_its_wall():
    arena = parse_micromouse(MAZE, "maze")
    assert not arena.in_goal(40, 14)
    assert arena.shortest_distance(*arena.start) == pytest.approx(math.hypot(7, 9) + 17, abs=0.02)


def test_a_bounce_mirrors_the_heading_and_costs_the_penalty():
    env = MazeEnv("open", bump_penalty=5, step_cost=1)
    env.reset(options={"start": (1, 50)})
    position, reward, *_ = env.step(np.array([-0.6, 0.8]))
    assert (list(position), reward) == (pytest.approx([2.2, 53.2]), -6)
    position, reward, *_ = env.step(np.zeros(2))
    assert (list(position), reward) == (pytest.approx([4.6, 56.4]), -1)


def test_arriving_terminates_and_a_time_out_truncates():
    env = MazeEnv("open", max_steps=1, goal_reward=3, step_cost=0)
    env.reset(options={"start": (78.5, 90)})
    assert env.step(np.array([1, 0]))[1:4] == (3, True, False)
    env.reset(options={"start": (10, 10)})
    assert env.step(np.array([1, 0]))[1:4] == (0, False, True)


boxes = st.tuples(st.floats(0, 10), st.floats(0, 10), st.floats(0, 5), st.floats(0, 0.3), st.booleans()).map(
    lambda box: (box[0], box[1], box[0] + box[2 + box[4]], box[1] + box[3 - box[4]])
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(walls=st.lists(boxes, max_size=25), seed=st.integers(0, 99))
def test_no_walk_crosses_a_wall_or_beats_the_shortest_path(walls, seed):
    arena = Arena(10, 12, tuple(walls), (Goal(5, 11, 0.9),), spacing=2)
    env, rng = MazeEnv(arena, speed=0.5), np.random.default_rng(seed)
    position, begun = env.reset(seed=seed)
    for _ in range(40):
        moved, _, arrived, _, info = env.step(rng.uniform(-1, 1, 2))
        corners = [position, *info["bounces"], moved]
        assert all(clear(arena.walls, *a, *b) for a, b in itertools.pairwise(corners))
        assert info["travelled"] + arena.shortest_distance(*moved) > begun["shortest_distance"] - 0.02
        position = moved
        if arrived:
            break


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    walls=st.lists(boxes, min_size=1, max_size=40), ends=st.lists(st.floats(0, 10), min_size=4, max_size=4)
)
def test_the_index_of_walls_hides_none(walls, ends):
    def sees(*some):
        return clear(Arena(10, 10, some, (), 1).walls, *ends)

    assert sees(*walls) == all(sees(wall) for wall in walls)


def test_starts_cover_the_reachable_cells_and_no_others():
    arena, rng = parse_micromouse(MAZE, "maze"), np.random.default_rng(0)
    cells = {tuple(int(value // 16) for value in arena.random_start(rng)) for _ in range(300)}
    assert cells == {(0, 0), (1, 0), (0, 1), (1, 1)}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + MAZE.replace("\n", "\r\n"),
        MAZE.replace("\n", "\r"),
        MAZE.replace("\n", "  \n\n"),
        "All Japan, final\n-----\n\n" + MAZE + "\nBest run: 4.2 s\n",
        MAZE.lower().rstrip(),
        MAZE.upper(),
        MAZE.replace("o", "+"),
        "".join("    " + line for line in MAZE.splitlines(keepends=True)),
        MAZE.replace("| S ", "|S  "),
        MAZE.replace("S", " "),
    ],
)
def test_a_maze_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert load(tmp_path, saved) == parse_micromouse(MAZE, "maze")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MAZE.replace("| S     |", "| S    |"), "line 4: the row has 12 characters, but line 1 has 13"),
        (
            MAZE.replace("o   o---o", "o---o---o"),
            r"cell 2,1 \(line 2, column 11\) cannot be .* cell 0,0 \(line 4",
        ),
        (MAZE.replace("S", "X"), "line 4, column 1: found '| x '"),
        (MAZE.replace("o   o---o", "o   o-- o"), "line 3, column 5"),
        (MAZE.replace("G", " "), "marks no goal.*--goal"),
        (MAZE.replace("|   |", "| S |"), "Keep one S"),
        (MAZE[:-14], "line 4: the outer wall"),
        (MAZE.replace("o   o---o---o\n", ""), "line 3, column 1"),
        ("+--+--+\n|S  G |\n+--+--+\n", "line 1: the cells are too narrow"),
        ("", "not a micromouse maze"),
        (random_maze(65, 0), "65 x 65 cells"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_maze_is_refused_saying_where(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_goal_given_apart_replaces_the_mark(tmp_path):
    assert load(tmp_path, MAZE.replace("G", " "), goal=((2, 1),)) == load(tmp_path, MAZE)
    assert load(tmp_path, MAZE, goal=((1, 0),)).in_goal(24, 8)
    with pytest.raises(InputError, match="outside"):
        load(tmp_path, MAZE, goal=((3, 0),))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(at=st.integers(0, len(MAZE)), cut=st.integers(0, 14), added=st.text("o-| SG\n+\t", max_size=5))
def test_a_damaged_maze_is_read_or_refused(at, cut, added):
    with contextlib.suppress(InputError):
        arena = parse_micromouse(MAZE[:at] + added + MAZE[at + cut :], "maze")
        assert arena.start is None or arena.shortest_distance(*arena.start) < math.inf


def test_an_arena_file_keeps_its_own_units(tmp_path):
    arena = load(tmp_path, ARENA, "room.toml")
    assert arena.shortest_distance(1, 1) == pytest.approx(5 + 0.5 + math.hypot(2.5, 3) - 0.5, abs=0.01)
    assert arena.cell_counts == (12, 7)
    assert load(tmp_path, "\ufeff" + ARENA.upper().replace("\n", "\r\n"), "ROOM.TOML") == arena


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARENA.replace("[0, 4]", "[0, 6]"), r"goal at \(8, 1\) cannot be reached from \(0.1"),
        ("start = [5.2, 1]\n" + ARENA, r"start at \(5.2, 1\) is in a wall"),
        (ARENA.replace("x = 8", "x = 80"), "off the floor"),
        (ARENA.replace("height", "hieght"), "Did you mean height"),
        ("spacing = 0.01\n" + ARENA, "1000 place cells along a side"),
    ],
)
def test_a_bad_arena_is_refused_saying_where(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text, "room.toml")


@given(place=st.tuples(st.floats(-3, 12), st.floats(-3, 12)), triangular=st.booleans())
@settings(max_examples=50, derandomize=True, deadline=None)
def test_place_cells_respond_with_the_product_of_their_kernels(place, triangular):
    cells = PlaceCells((5, 4), (1.0, -1.0), (2.0, 3.0), "triangular" if triangular else "gaussian")
    away = np.abs(cells.centres - place) / (2, 3)
    kernels = np.maximum(1 - away, 0) if triangular else np.exp(-0.5 * (away / 0.7) ** 2) * (away < 2.1)
    responses = np.zeros(len(cells))
    driven, responses[driven] = cells.respond(np.array(place))
    np.testing.assert_allclose(responses, kernels.prod(axis=1), atol=1e-9)
