"""Reinforcement learning on the chip, inside a user's own loop."""

import math
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from pydantic import Field

from spikeloom import formats
from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike
from spikeloom.core.settings import ModelSettings, merged, nearest, spelled, validated
from spikeloom.link import Device
from spikeloom.models.model import Model
from spikeloom.rules.actor_critic import ActorCritic, ActorSettings, Shape
from spikeloom.rules.actor_critic.settings import Drive, Reward
from spikeloom.worlds.coding import BoxCoding, StateCoding, Survey, describe_spaces

TASK = "gym"
SURVEYING, LEARNING, FROZEN = range(3)  # streams of random numbers

TUNED: dict[str, Any] = {
    "discount": 1 - 3 / 512,
    "critic_weight": 57_344,
    "value_offset": 0,
    "critic_rate": 64,
    "actor_rate": 640,
    "critic_trace": 27 / 32,
    "actor_trace": 5 / 8,
    "actor_decay": 0,
    "white_noise": 20_480,
    "slow_noise": 57_344,
    "slow_redraw": 9 / 16,
    "rates_halve_after": 280,
    "noise_halves_after": 60,
    "stochastic_rounding": True,
}
# The paper has no such tasks. This leaves out what its rule lacks: shaped filter, traces and schedules.
PAPER = TUNED | {
    "filter": "box",
    "critic_trace": 0,
    "actor_trace": 0,
    "rates_halve_after": None,
    "noise_halves_after": None,
}
BOX_REACH, STATE_REACH = 4, 2  # the critic holds values up to so many times the scaled return
RECIPES = {"tuned": TUNED, "paper": PAPER}


class AgentSettings(ActorSettings, ModelSettings):
    survey_steps: int = Field(5000, ge=2, description="Random steps that first find the scales.")
    survey_episodes: int = Field(50, ge=1, description="The survey ends sooner after these episodes.")
    return_scale: Reward = Field(8192, description="What the survey's largest return is scaled to.")
    box_drive: Drive = Field(57_344, description="Of all place cells together, for a Box.")
    state_drive: Drive = Field(29_491, description="Of the one cell of a Discrete state.")


class Agent(Model):
    """An actor-critic for a low-dimensional `Box` or a `Discrete` observation, and `Discrete` actions.

    It first acts at random while `surveying`, to find the scales of observations and rewards. After that
    each call is one round trip to the engine. Set `learning` to False to freeze the weights from the next
    episode on. A copy begins with no episode under way.

    Args:
        observation_space: The environment's.
        action_space: The environment's.
        device: `twin`, `rtl`, `tcp://HOST`, `serial://PORT`, `ulx3s://PORT`, or an open `Device`.
        **settings: Those of `spikeloom train gym`, such as `seed` and `actor_rate`.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, device: str | Device = "twin", **settings: Any
    ) -> None:
        given = spelled(settings, AgentSettings)
        if (recipe := str(given.get("recipe", "tuned"))) not in RECIPES:
            raise InputError(f"An Agent has no recipe {recipe}. {nearest(recipe, RECIPES)}")
        if given.pop("init", None):
            raise InputError("To learn on from a trained network, use Agent.load(path).")
        self.settings = validated(AgentSettings, merged(RECIPES[recipe], given))
        self.learning = True
        self.episodes = 0  # learnt from; the schedules follow this
        self._spaces = spaces = describe_spaces(observation_space, action_space)
        self._coding = (
            StateCoding(*spaces["states"]) if "states" in spaces else BoxCoding(spaces["dimensions"])
        )
        self._drive = self.settings.state_drive if "states" in spaces else self.settings.box_drive
        self._actions, self._first_action = spaces["actions"]
        self._survey, self._frozen_episodes = Survey(), 0
        self._rng: np.random.Generator | None = None  # of the episode under way
        self._action = 0
        self._earned: float | None = None  # the episode's rewards, discounted into the past, while it learns
        shape = Shape(len(self._coding.cells), self._coding.cells.gaps(), rivals=self._actions)
        with self._opening(device) as link:
            self.learner = ActorCritic(link, self.settings, shape, self.settings.discount)
            self._chip = self.learner.chip
            self.chip.load(self.learner.initial_tensors())

    @property
    def surveying(self) -> bool:
        """Whether it still acts at random."""
        survey, settings = self._survey, self.settings
        return survey.steps < settings.survey_steps and survey.episodes < settings.survey_episodes

    def start(self, observation: Any, *, seed: int | None = None) -> int:
        """Begin an episode at this `observation`, and return its first action. A `seed` is its own."""
        reading = self._coding.read(observation)
        if self._survey.rewards:  # the last episode was abandoned
            self._survey.end_episode(self.settings.discount)
        if self.surveying:
            self._rng = self._generator(SURVEYING, self._survey.steps, seed)
            return self._explore(self._rng, reading, 0.0)
        self._start_engine(seed)
        return self._act(reading, 0.0)

    def step(self, observation: Any, reward: float, terminated: bool = False, truncated: bool = False) -> int:
        """Learn from what the last action led to, and return the next.

        Args:
            observation: What the environment's `step` gave.
            reward: Likewise.
            terminated: The episode has ended, and nothing more is expected. Its last action is not needed.
            truncated: It has been cut short, so the observation's own value still is expected.
        """
        if self._rng is None:
            raise InputError("No episode is under way. Call start(observation) after each reset.")
        if not math.isfinite(reward := float(reward)):
            raise InputError(f"The reward {reward} is not a finite number.")
        reading, ended = self._coding.read(observation), terminated or truncated
        if self.surveying:
            self._explore(self._rng, reading, reward)
            if ended or not self.surveying:
                self._survey.end_episode(self.settings.discount)
            if not ended and not self.surveying:  # a task that never ends must come to learn too
                self._start_engine(None)
                self._act(reading, 0.0)
        elif terminated:
            self.learner.finish(self._scaled(reward))
        else:
            self._act(reading, reward)
        if ended:
            self._rng = None
        return self._first_action + self._action

    @property
    def metadata(self) -> dict[str, Any]:
        """What the agent knows beside its weights, as JSON."""
        survey = {key: np.asarray(value).tolist() for key, value in asdict(self._survey).items()}
        return {"spaces": self._spaces, "survey": survey, "episodes": self.episodes}

    @metadata.setter
    def metadata(self, metadata: dict[str, Any]) -> None:
        if metadata["spaces"] != self._spaces:
            raise InputError(
                f"The saved network is for other spaces ({_in_words(metadata['spaces'])}) "
                f"than these ({_in_words(self._spaces)}). "
                "Use an environment like the one that it learnt."
            )
        self._survey, self.episodes = Survey(**metadata["survey"]), metadata["episodes"]

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(TASK, self.settings.model_dump(mode="json"), self.weights, self.metadata)

    @classmethod
    def load(cls, path: PathLike, device: str | Device = "twin", **settings: Any) -> Self:
        """Open a stored agent.

        Args:
            path: What `save` wrote, or the run folder of `spikeloom train gym`.
            device: As for a new one.
            **settings: Take the place of the stored ones.
        """
        saved, agent = formats.load(path), cls.__new__(cls)
        if saved.task != TASK:
            raise InputError(f"{path} holds a network of the task {saved.task}, not an Agent's.")
        agent._restore(device, replace(saved, settings=own_settings(saved.settings) | settings))
        return agent

    def _state(self) -> dict[str, Any]:
        return {"saved": self.checkpoint, "learning": self.learning, "frozen": self._frozen_episodes}

    def _restore(
        self, device: str | Device, saved: Checkpoint, learning: bool = True, frozen: int = 0
    ) -> None:
        spaces = saved.metadata["spaces"]
        seen = _discrete(spaces["states"]) if "states" in spaces else Box(-1, 1, (spaces["dimensions"],))
        Agent.__init__(self, seen, _discrete(spaces["actions"]), device, **saved.settings)
        self.metadata, self.learning, self._frozen_episodes = saved.metadata, learning, frozen
        self.chip.load(saved.tensors)

    def _generator(self, stream: int, position: int, seed: int | None) -> np.random.Generator:
        return np.random.default_rng((self.settings.seed, stream, position) if seed is None else seed)

    def _explore(self, rng: np.random.Generator, reading: np.ndarray, reward: float) -> int:
        self._survey.add(reading, reward)
        self._action = int(rng.integers(self._actions))
        return self._first_action + self._action

    def _start_engine(self, seed: int | None) -> None:
        stream, position = (LEARNING, self.episodes) if self.learning else (FROZEN, self._frozen_episodes)
        self._rng = self._generator(stream, position, seed)
        self.learner.start(self._rng, self.episodes, learning=self.learning)
        self._earned = 0.0 if self.learning else None
        self.episodes += self.learning
        self._frozen_episodes += not self.learning

    def _act(self, reading: np.ndarray, reward: float) -> int:
        cells, responses = self._coding.cells.respond(self._coding.place(reading, self._survey))
        spikes = self.learner.step((cells, responses * self._drive), self._scaled(reward)).spikes
        self._action = spikes.index(max(spikes))
        return self._first_action + self._action

    def _scaled(self, reward: float) -> float:
        """The scale widens for a reward, or a run of them, that random play did not come near."""
        if self._earned is not None:
            self._earned = self._earned * self.settings.discount + reward
            reach = STATE_REACH if "states" in self._spaces else BOX_REACH
            self._survey.best_return = max(self._survey.best_return, abs(reward), abs(self._earned) / reach)
        return reward * self.settings.return_scale / (self._survey.best_return or 1)


def own_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Those of a gym run's settings that an Agent takes."""
    return {key: values[key] for key in AgentSettings.model_fields.keys() & values.keys()}


def _in_words(spaces: dict[str, Any]) -> str:
    seen = _discrete(spaces["states"]) if "states" in spaces else f"{spaces['dimensions']} numbers"
    return f"{seen} in, {_discrete(spaces['actions'])} out"


def _discrete(described: list[int]) -> Discrete:
    return Discrete(described[0], start=described[1])
