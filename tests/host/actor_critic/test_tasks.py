import csv
import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import spikeloom
from spikeloom.cli import main
from spikeloom.core.errors import InputError
from spikeloom.tasks.maze.task import episodes_to_90
from spikeloom.workflows.catalog import find_task
from spikeloom.workflows.opening import open_task
from spikeloom.worlds.maze.arena import BUILT_IN
from tests.host.actor_critic.test_arenas import EXAMPLES, MAZE
from tools.figures.value import FiveInputs

SHORT = {
    "maze": {"episodes": 5, "test_episodes": 1, "timeout_ticks": 512},
    "value": {"episodes": 3},
    "gym": {"env": "CartPole-v1", "episodes": 4, "test_episodes": 1, "survey_steps": 50},
}


def train(task, out, **settings):
    return spikeloom.train(task, out, quiet=True, **{"report": False, "seed": 100} | settings)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return train("maze", tmp_path_factory.mktemp("maze"), report=True)


def test_the_u_maze_is_learnt_within_the_cycle_budget(learnt):
    assert learnt.summary["success_rate"] >= 0.98
    assert learnt.summary["beats_baseline"] and 0.15 < learnt.summary["random_success_rate"] < 0.4
    assert learnt.summary["episodes_to_90"] <= 90
    assert 1 < learnt.summary["path_ratio"] < 1.35
    assert learnt.summary["cycles_per_tick"] <= 48
    assert all((learnt.path / f"{name}.png").is_file() for name in ("value-map", "paths", "episodes"))


def test_the_scores_follow_from_the_trajectories(learnt):
    with (learnt.path / "trajectories.csv").open(encoding="utf-8") as file:
        rows = np.array(list(csv.reader(file))[1:], float)
    paths, arena = [rows[rows[:, 0] == number, 2:] for number in range(200)], BUILT_IN["u"]
    arrived = [path for path in paths if arena.in_goal(*path[-1])]
    travelled = sum(np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in arrived)
    shortest = sum(arena.shortest_distance(*path[0]) for path in arrived)
    assert len(arrived) / 200 == learnt.summary["success_rate"]
    assert travelled / shortest == pytest.approx(learnt.summary["path_ratio"])


@pytest.mark.parametrize(
    ("control", "most"), [({"swap_slots": True}, 0.1), ({"critic_rate": 0, "actor_rate": 0}, 0.4)]
)
def test_without_causal_stdp_the_maze_is_not_learnt(tmp_path, control, most):
    summary = train("maze", tmp_path, episodes=60, test_episodes=40, **control).summary
    assert summary["success_rate"] <= most
    assert summary["headline"].startswith("No better than random play")


def test_eval_repeats_the_score_and_takes_another_maze(learnt):
    assert spikeloom.evaluate(learnt, quiet=True)["path_ratio"] == learnt.summary["path_ratio"]
    assert spikeloom.evaluate(learnt, quiet=True, maze="open", test_episodes=20)["success_rate"] < 0.7
    with pytest.raises(InputError, match="9 x 9 place cells"):
        spikeloom.evaluate(learnt, quiet=True, maze=EXAMPLES / "micromouse.txt")


def test_init_goes_on_in_the_same_maze_and_explores_a_new_one_afresh(learnt, tmp_path):
    same = train("maze", tmp_path / "same", init=learnt.path, episodes=5, test_episodes=50)
    assert same.summary["path_ratio"] < 1.4
    assert same.checkpoint.metadata["episodes"] == 305
    other = train("maze", tmp_path / "other", init=learnt.path, maze="bar", **SHORT["maze"])
    assert other.checkpoint.metadata["episodes"] == 5


def test_a_micromouse_file_is_learnt_with_its_own_defaults(tmp_path):
    run = train("maze", tmp_path, maze=EXAMPLES / "micromouse.txt", episodes=250, test_episodes=30, sigma=0.7)
    assert (run.settings["frame_ticks"], run.settings["sigma"]) == (128, 0.7)
    assert run.summary["recipe"] == "micromouse"
    assert run.summary["success_rate"] == run.summary["start_success_rate"] == 1
    assert run.summary["path_ratio"] < 2.5
    assert run.summary["random_success_rate"] > 0.9  # given the time, so that only the steps can tell
    assert run.summary["beats_baseline"] and "Steps an episode" in run.summary["headline"]


@pytest.mark.parametrize(
    ("recipe", "weights"),
    [("micromouse", "616b5264c22a"), ("tuned", "616b5264c22a"), ("paper", "f5031f9a253b")],
)
def test_every_recipe_on_a_micromouse_file_gives_the_first_releases_weights(tmp_path, recipe, weights):
    short = {"seed": 0, "episodes": 3, "test_episodes": 1, "timeout_ticks": 2000}
    run = train("maze", tmp_path, maze=EXAMPLES / "micromouse.txt", recipe=recipe, **short)
    assert run.summary["weights_sha256"].startswith(weights)


def test_the_command_takes_a_goal_for_a_file_with_none(tmp_path, capsys):
    (tmp_path / "maze.txt").write_text(MAZE.replace("G", " "))
    command = ["train", "maze", "--maze", str(tmp_path / "maze.txt"), "--out", str(tmp_path / "run")]
    command += ["--episodes", "2", "--set", "test_episodes=2"]
    assert main(command) == 2
    assert "--goal" in capsys.readouterr().err
    assert main([*command, "--goal", "seven"]) == 2
    assert main([*command, "--goal", "2,1"]) == 0
    assert spikeloom.Run(tmp_path / "run").summary["success_rate"] == 1


def test_episodes_to_90_needs_18_of_20():
    assert episodes_to_90(np.ones(19)) is None
    assert episodes_to_90(np.ones(30)) == 20
    assert episodes_to_90(np.array([0] * 10 + [1] * 30)) == 28
    assert episodes_to_90(np.array([1, 1, 1, 0] * 20)) is None


def test_the_value_curve_is_learnt_and_needs_the_residue(tmp_path):
    kept = train("value", tmp_path / "kept", report=True)
    assert kept.summary["rmse_of_peak"] <= 0.012
    assert (kept.path / "value-curve.png").is_file()
    assert train("value", tmp_path / "zero", residue="zero").summary["rmse_of_peak"] > 0.015


def test_stdp_measures_the_gradient_until_the_input_saturates():
    with spikeloom.connect("twin") as device:
        network = FiveInputs(device, frames=150)
        estimate, numerical = network.gradients(0.3137, 60_000)
        assert estimate == pytest.approx(numerical, rel=0.1)
        estimate, numerical = network.gradients(0.9137, 60_000)
        assert estimate < numerical / 2


@pytest.mark.parametrize("task", SHORT)
def test_scoring_leaves_the_weights_alone(task, tmp_path):
    run = train(task, tmp_path, **SHORT[task])
    with open_task(run.path, learning=False) as opened:
        opened.evaluate()
        np.testing.assert_equal(opened.chip.save(), run.checkpoint.tensors)


@pytest.mark.parametrize("task", SHORT)
def test_a_run_that_breaks_resumes_on_other_lanes_to_the_same_weights(task, tmp_path, monkeypatch):
    whole = train(task, tmp_path / "whole", **SHORT[task])
    kind = find_task(task)
    learn = kind.learn
    with monkeypatch.context() as patch:
        patch.setattr(kind, "learn", lambda self, done: learn(self, done) if done < 2 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(task, tmp_path / "broken", checkpoint_seconds=0, **SHORT[task])
    resumed = spikeloom.resume(tmp_path / "broken", device="twin?lanes=32", quiet=True, report=False)
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert resumed.summary[kind.score.key] == whole.summary[kind.score.key]


@pytest.mark.full
@pytest.mark.parametrize("name", ["generated-1.txt", "generated-2.txt"])
def test_contest_size_mazes_are_learnt(name, tmp_path):
    run = train("maze", tmp_path, maze=Path(os.environ["SPIKELOOM_DATA"], "mazes", name), seed=0)
    assert run.summary["success_rate"] >= 0.98
    assert run.summary["path_ratio"] <= 1.6


def test_a_gym_run_that_learnt_nothing_says_so_first(tmp_path, capsys):
    command = ["train", "gym", "--env", "CartPole-v1", "--episodes", "2", "--out", str(tmp_path)]
    assert main([*command, "--set", "critic_rate=0", "--set", "actor_rate=0"]) == 0
    summary = spikeloom.Run(tmp_path).summary
    assert summary["random_return"] == pytest.approx(22, abs=3)
    assert summary["solved"] is summary["beats_baseline"] is False
    assert "No better than random play" in capsys.readouterr().out.splitlines()[0]
    assert "No better than random play" in (tmp_path / "report.html").read_text(encoding="utf-8")


class Choice(gymnasium.Env):
    """One step, which earns its action."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, float(action), True, False, {}


@pytest.mark.parametrize(("threshold", "solved"), [(None, None), (0.8, True), (1.5, False)])
def test_solved_is_by_the_environments_own_threshold(tmp_path, monkeypatch, threshold, solved):
    spec = gymnasium.envs.registration.EnvSpec("Choice-v0", Choice, reward_threshold=threshold)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    summary = train("gym", tmp_path, env=spec.id, episodes=300).summary
    assert summary["random_return"] == pytest.approx(0.5, abs=0.15)
    assert summary["beats_baseline"] and summary["solved"] is solved
