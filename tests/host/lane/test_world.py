import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core.errors import InputError
from spikeloom.worlds.lane import LaneKeeping, paper_track, read_track, track_through
from spikeloom.worlds.lane.camera import Camera
from spikeloom.worlds.lane.env import drive

quick = settings(max_examples=25, deadline=None, derandomize=True)
PAPER = paper_track()


def circle(radius, points=60):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def follow(world, lane):
    """Drive by the true offset until the episode ends. Returns every info, and whether the lap closed."""
    infos, previous = [world.reset(options={"lane": lane})[1]], 0.0
    while True:
        offset = infos[-1]["offset"]
        steer, previous = np.clip(-8 * offset - 250 * (offset - previous), -0.5, 0.5), offset
        _, _, left_lane, closed, info = world.step((1.5 + steer, 1.5 - steer))
        infos.append(info)
        if left_lane or closed:
            return infos, closed


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_passes_gymnasiums_checks():
    check_env(gymnasium.make("spikeloom/LaneKeeping-v0", render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize(
    ("position", "distance", "right"),
    [
        (5 + 0.25j, 2.5, 0.25),  # A
        (7.5 + 2.5j + 2.3 * np.exp(-0.25j * np.pi), 5 + np.pi / 2, 0.3),  # B
        (9.25 + 7j, 9.5 + np.pi, -0.25),  # C
        (7.5 + 9.9j, 10 + 2 * np.pi, 0.4),  # D
        (2.5 + 7.5j + 2.75 * np.exp(-0.25j * np.pi), 10 + 3.75 * np.pi, 0.25),  # E
        (0.9 + 2.5j, 10 + 5.5 * np.pi, -0.4),  # F
    ],
)
def test_the_papers_track_has_its_published_dimensions(position, distance, right):
    assert PAPER.locate(position, distance - 1) == pytest.approx((distance, right), abs=1e-4)


@pytest.mark.parametrize(("lane", "start", "lap"), [("outer", 3 + 0.25j, 31.99), ("inner", 9.25 + 7j, 28.85)])
def test_a_lap_closes_where_it_began(lane, start, lap):
    infos, closed = follow(LaneKeeping(), lane)
    path = np.array([complex(info["x"], info["y"]) for info in infos])
    assert closed
    assert path[0] == pytest.approx(start)
    assert path[-1] == pytest.approx(start, abs=0.03)
    assert np.abs(np.diff(path)).sum() == pytest.approx(lap, abs=0.2)


def test_lanes_alternate_and_going_straight_misses_the_first_turn():
    world = LaneKeeping()
    for lane, side in [("outer", 1), ("inner", -1), ("outer", 1)]:
        events, info = world.reset()
        assert (info["lane"], events.sum()) == (lane, 0)
        left_lane = False
        while not left_lane:
            _, _, left_lane, closed, info = world.step((2, 2))
        assert not closed
        assert 0.2 < side * info["offset"] < 0.21
        assert 5 < info["progress"] < 6


def test_the_robot_turns_about_its_axle():
    position, heading = 0j, 0.0
    for _ in range(100):
        position, heading = drive(position, heading, -1, 1)
    assert heading == pytest.approx(5 * 2 * 0.0975 / 0.331)
    assert position + 0.0445 * np.exp(1j * heading) == pytest.approx(0.0445)


def ray_traced(position, heading, scenario):
    """The camera's picture of a circular road of radius 3, a ray a pixel, and which pixels are clear-cut."""
    up, right = np.meshgrid(63.5 - np.arange(128), np.arange(128) - 63.5, indexing="ij")
    up, right = np.array([up, right]) * math.tan(math.radians(50)) / 64
    depth = 0.254 / (0.5 - up * math.sqrt(0.75))
    ahead = depth * (math.sqrt(0.75) + up * 0.5)
    ground = position + np.exp(1j * heading) * (0.233 + ahead + 1j * (0.008 - depth * right))
    across, along = np.abs(ground) - 3, 3 * (np.angle(ground) % (2 * np.pi))
    solid = 0.02 - np.abs(np.abs(across) - 0.5)
    dashed = np.minimum(0.02 - np.abs(across), 0.15 - np.abs((along - 0.32) % 0.6 - 0.3))
    inside = np.maximum(solid, dashed) if scenario == 1 else dashed
    return (inside > 0) & (depth > 0) & (depth <= 2), np.abs(inside) > 1e-3


@quick
@given(st.floats(1, 5), st.floats(2.5, 3.5), st.floats(-math.pi, math.pi), st.sampled_from([1, 2]))
def test_the_camera_agrees_with_ray_tracing(angle, radius, heading, scenario):
    position = radius * np.exp(1j * angle)
    expected, clear = ray_traced(position, heading, scenario)
    picture = Camera(track_through(circle(3)).markings(scenario)).picture(position, heading)
    assert np.array_equal(picture[clear], expected[clear])


def test_only_change_makes_events():
    world = LaneKeeping()
    world.reset()
    assert world.step((0, 0))[0].sum() == 0
    assert sum(world.step((2, 2))[0].sum() for _ in range(10)) > 20


def test_scenario_3_has_solid_lines_in_one_part_and_dashes_in_the_rest():
    corners = PAPER.markings(3).mean(axis=1)
    nearest = np.abs(corners[:, None] - PAPER.points).argmin(axis=1)
    is_solid = np.abs(corners - PAPER.points[nearest]) > 0.4
    distance = nearest * PAPER.spacing
    assert (distance[is_solid].min(), distance[is_solid].max()) == pytest.approx((8.97, 21.83), abs=0.06)
    assert not ((distance[~is_solid] > 9.1) & (distance[~is_solid] < 21.7)).any()


def test_a_snapshot_resumes_in_mid_lap():
    world, other = LaneKeeping(), LaneKeeping()
    world.reset(options={"lane": "inner"})
    for _ in range(40):
        world.step((1.4, 1.5))
    other.restore(world.snapshot())
    np.testing.assert_equal(other.observe(), world.observe())
    np.testing.assert_equal(other.step((1, 2)), world.step((1, 2)))


@quick
@given(st.floats(1, 50), st.integers(24, 300), st.booleans(), st.booleans())
def test_a_circle_is_kept_whichever_way_and_however_finely_it_is_given(radius, points, clockwise, closed):
    table = circle(1, points) * (1, -1 if clockwise else 1)
    track = track_through(np.vstack([table, table[:1]]) if closed else table, scale=radius)
    assert np.abs(track.points) == pytest.approx(radius, rel=2e-3)
    assert track.tightest.radius == pytest.approx(radius, rel=0.06)
    assert track.start_pose("outer")[0] == pytest.approx(radius + 0.25, abs=0.01)


def test_rounded_points_are_not_taken_for_tight_turns():
    assert track_through(circle(3, 2000).round(2)).tightest.radius > 2.5


def test_a_road_may_cross_itself():
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    world = LaneKeeping(track=track_through(np.column_stack([8 * np.cos(angles), 3.5 * np.sin(2 * angles)])))
    assert follow(world, "outer")[1]


@pytest.mark.parametrize(("squeeze", "place"), [(0.4, r"(1|101) \((16|4), "), (0.1, r"7 \(15\.89")])
def test_a_tight_turn_is_named_and_the_scale_that_it_suggests_makes_it_easy(squeeze, place):
    table = circle(2, 200) * (3, squeeze) + (10, 0)
    with pytest.raises(InputError, match=f"too tight.*point {place}.*--scale") as error:
        track_through(table)
    scale = float(str(error.value).split("--scale ")[1].rstrip("."))
    assert 2 <= track_through(table, scale).tightest.radius < 2.5


def test_no_scale_is_suggested_for_a_turn_that_stays_sharp():
    with pytest.raises(InputError, match=r"widen it\.$"):
        track_through(circle(20, 200) * (1, 0.001))


@pytest.mark.parametrize(
    ("points", "scale", "cause"),
    [
        ([[0, 0], [5, 5], [5, 5]], 1, "fewer than 3"),
        ([[0, 0], [5, 0], [10, 0]], 1, "too tight"),
        ([[0, 0], [5, np.nan], [9, 1]], 1, "finite"),
        (circle(3), 0, "above 0"),
        (circle(3), 0.01, "a lap may be"),
        (circle(3), 1e9, "a lap may be"),
    ],
)
def test_bad_tracks_are_refused(points, scale, cause):
    with pytest.raises(InputError, match=cause):
        track_through(points, scale)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("", "{x},{y}\n"),
        ("", "{n} {x} {y}\n"),
        ("# x_m,y_m,w_tr_right_m,w_tr_left_m\n", "{x}, {y}, 1.1, 1.1\n"),
        ("\ufeffMy track\r\n\r\nPoint;Y (m);X (m)\r\n", "{n};{comma_y};{comma_x}\r\n"),
        ("across\tup\n", "{x}\t{y}\n\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, head, row):
    table = (circle(3) * (2, 1)).round(4)
    rows = [
        row.format(n=n, x=x, y=y, comma_x=str(x).replace(".", ","), comma_y=str(y).replace(".", ","))
        for n, (x, y) in enumerate(table)
    ]
    (tmp_path / "track.csv").write_bytes((head + "".join(rows)).encode())
    assert np.array_equal(read_track(tmp_path / "track.csv", 2).points, track_through(table, 2).points)


def test_unknown_columns_are_not_guessed(tmp_path):
    (tmp_path / "track.csv").write_text("a,b,c\n1,2,3\n4,5,6\n7,8,0\n")
    with pytest.raises(InputError, match="Name them x and y"):
        read_track(tmp_path / "track.csv")
