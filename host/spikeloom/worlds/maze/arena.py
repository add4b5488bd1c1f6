"""A floor with walls and a goal, and the shortest way across it. x runs right and y runs up."""

import hashlib
import math
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.worlds.maze import geometry
from spikeloom.worlds.maze.geometry import Box

RIM_POINTS = 96  # on each goal's edge; paths come out less than a thousandth of a radius too long
CORNER_CLEARANCE = 1e-7  # of the floor's width
START_TRIES = 20_000
EVERYWHERE = (-math.inf, -math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class Goal:
    """A disc, or the part of it that lies `within` a box."""

    x: float
    y: float
    radius: float
    within: Box = EVERYWHERE

    def rim(self) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, RIM_POINTS, endpoint=False)
        circle = (self.x, self.y) + self.radius * np.column_stack([np.cos(angles), np.sin(angles)])
        return np.clip(circle, self.within[:2], self.within[2:])


@dataclass(frozen=True)
class Arena:
    width: float
    height: float
    boxes: tuple[Box, ...]
    goals: tuple[Goal, ...]
    spacing: float  # of the place cells; speeds are given in this unit
    start: tuple[float, float] | None = None  # a marked start, scored beside the random ones

    @cached_property
    def walls(self) -> geometry.Walls:
        return geometry.index_walls(self.width, self.height, self.boxes)

    @cached_property
    def goal_table(self) -> np.ndarray:
        return np.array([(goal.x, goal.y, goal.radius, *goal.within) for goal in self.goals], np.float64)

    @property
    def cell_counts(self) -> tuple[int, int]:
        return max(round(self.width / self.spacing), 1), max(round(self.height / self.spacing), 1)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(astuple(self)).encode()).hexdigest()

    def is_free(self, x: float, y: float) -> bool:
        return geometry.clear(self.walls, x, y, x, y)

    def in_goal(self, x: float, y: float) -> bool:
        return geometry.in_goal(self.goal_table, x, y)

    def shortest_distance(self, x: float, y: float) -> float:
        """To the edge of the nearest goal, round the walls: inf from inside a wall or a closed room."""
        if not self.is_free(x, y):
            return math.inf
        return 0.0 if self.in_goal(x, y) else geometry.distance_via(self.walls, *self._waypoints, x, y)

    def random_start(self, rng: np.random.Generator) -> tuple[float, float]:
        """Uniform over the floor from which a goal can be reached."""
        for _ in range(START_TRIES):
            x, y = rng.uniform(0, self.width), rng.uniform(0, self.height)
            if 0 < self.shortest_distance(x, y) < math.inf:
                return x, y
        raise InputError("The arena has no room to start outside the goal. Shrink the goal or open a wall.")

    @cached_property
    def _waypoints(self) -> tuple[np.ndarray, np.ndarray]:
        """Where a shortest path can bend or end, and the distance left from each, nearest first."""
        grown = self.walls.boxes + CORNER_CLEARANCE * self.width * np.array([-1, -1, 1, 1])
        corners = grown[:, [0, 1, 0, 3, 2, 1, 2, 3]].reshape(-1, 2)
        rims = np.concatenate([goal.rim() for goal in self.goals])
        # A wall that stands in a goal offers its corners as ends too.
        ends = [(x, y) for x, y in [*rims, *(c for c in corners if self.in_goal(*c))] if self.is_free(x, y)]
        points = np.array(ends + [(x, y) for x, y in corners if self.is_free(x, y)]).reshape(-1, 2)
        distances = geometry.distances_to_first(self.walls, points, len(ends))
        order = np.argsort(distances)[: np.isfinite(distances).sum()]
        return points[order], distances[order]


def _square(goal: tuple[float, float], *boxes: Box) -> Arena:
    return Arena(120, 120, boxes, (Goal(*goal, radius=10),), spacing=120 / 9)


BUILT_IN = {
    "open": _square((90, 90)),
    "bar": _square((60, 95), (25, 54, 95, 66)),
    "u": _square((60, 60), (30, 30, 90, 42), (30, 30, 42, 90), (78, 30, 90, 90)),
}
