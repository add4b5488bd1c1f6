"""Lane keeping as a Gymnasium environment: a Pioneer P3-DX with an event camera on a two-lane road."""

from __future__ import annotations

import cmath
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from spikeloom.core.errors import InputError

from .camera import PIXELS, Camera, events
from .track import LANE_WIDTH, LANES, Lane, Scenario, Track, direction, paper_track

STEP_SECONDS = 0.05
WHEEL_RADIUS = 0.0975  # metres
WHEEL_GAP = 0.331
AXLE_AHEAD = 0.0445  # of the tracked point
FASTEST_WHEEL = 2.0  # rad/s
EXIT_OFFSET = 0.2
ROAD, PAINT, EVENT = (24, 26, 32), (150, 150, 150), (255, 150, 30)  # colours


def drive(position: complex, heading: float, left: float, right: float) -> tuple[complex, float]:
    """The pose after a step at these wheel speeds, in rad/s."""
    travel = (left + right) / 2 * WHEEL_RADIUS * STEP_SECONDS
    turn = (right - left) / WHEEL_GAP * WHEEL_RADIUS * STEP_SECONDS
    axle = position + cmath.rect(AXLE_AHEAD, heading) + cmath.rect(travel, heading + turn / 2)
    return axle - cmath.rect(AXLE_AHEAD, heading + turn), heading + turn


class LaneKeeping(gymnasium.Env[np.ndarray, np.ndarray]):
    """The robot drives a lap of one lane.

    An observation marks the pixels that fired in the last 50 ms, and an action is the left and right wheel
    speed in rad/s. The reward is the metres gained, scaled from 1 on the lane's centre to 0 at `exit_offset`.
    An episode terminates past that offset and is truncated when the lap closes. Lanes alternate, outer first;
    `reset(options={"lane": "inner"})` picks one. `info` holds `offset` (metres right of the lane's centre),
    `progress` (metres along the road's centre line), `x`, `y` and `lane`.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 20}  # type: ignore[misc]

    def __init__(
        self,
        scenario: Scenario = 1,
        track: Track | None = None,
        *,
        exit_offset: float = EXIT_OFFSET,
        render_mode: str | None = None,
    ) -> None:
        if scenario not in (1, 2, 3):
            raise InputError(f"There is no scenario {scenario!r}. Choose 1, 2 or 3.")
        self.observation_space = spaces.MultiBinary((PIXELS, PIXELS))
        self.action_space = spaces.Box(-FASTEST_WHEEL, FASTEST_WHEEL, (2,), np.float32)
        self.render_mode = render_mode
        self.scenario, self.exit_offset = scenario, exit_offset
        self.track = track or paper_track()
        self.markings = self.track.markings(scenario)
        self.camera = Camera(self.markings)
        self._start("inner")  # so that the first reset takes the outer lane

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        lane = (options or {}).get("lane", "outer" if seed is not None or self.lane == "inner" else "inner")
        if lane not in LANES:
            raise InputError(f"There is no lane {lane!r}. Choose outer or inner.")
        self._start(lane)
        return self.observe()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        left, right = (min(max(float(speed), -FASTEST_WHEEL), FASTEST_WHEEL) for speed in action)
        before = self.progress
        self._move(*drive(self.position, self.heading, left, right))
        observation, info = self.observe()
        reward = (self.progress - before) * max(1 - abs(self.offset) / self.exit_offset, 0.0)
        left_lane = abs(self.offset) > self.exit_offset
        return observation, reward, left_lane, not left_lane and self.progress >= self.track.length, info

    def render(self) -> Any:
        """The camera's picture in grey, with its events in orange."""
        if self.render_mode is None:
            return None
        palette = np.array([ROAD, PAINT, EVENT, EVENT], np.uint8)
        return palette[self._picture + 2 * events(self._picture, self._previous_picture)]

    def observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        """The latest observation and info."""
        info = {"offset": self.offset, "progress": self.progress, "lane": self.lane}
        return events(self._picture, self._previous_picture), info | {
            "x": self.position.real,
            "y": self.position.imag,
        }

    @property
    def progress(self) -> float:
        return direction(self.lane) * (self._distance - self.track.starts[self.lane])

    def snapshot(self) -> list[float]:
        """All that `restore` needs to go on from the middle of a lap."""
        poses = (self._previous_pose, (self.position, self.heading))
        numbers = [
            number for position, heading in poses for number in (position.real, position.imag, heading)
        ]
        return [LANES.index(self.lane), self._distance, self.offset, *numbers]

    def restore(self, snapshot: list[float]) -> None:
        lane, distance, offset, *poses = snapshot
        self.lane, self._distance = LANES[int(lane)], distance
        for x, y, heading in (poses[:3], poses[3:]):
            self._move(complex(x, y), heading)
        self._distance, self.offset = distance, offset

    def _start(self, lane: Lane) -> None:
        self.lane, self._distance = lane, self.track.starts[lane]
        self.position, self.heading = self.track.start_pose(lane)
        self._picture = self.camera.picture(self.position, self.heading)
        self._move(self.position, self.heading)  # being put on the road makes no events

    def _move(self, position: complex, heading: float) -> None:
        self._previous_pose, self._previous_picture = (self.position, self.heading), self._picture
        self.position, self.heading = position, heading
        self._picture = self.camera.picture(position, heading)
        self._distance, right = self.track.locate(position, self._distance)
        self.offset = direction(self.lane) * right - LANE_WIDTH / 2


gymnasium.register("spikeloom/LaneKeeping-v0", entry_point=f"{__name__}:LaneKeeping")
