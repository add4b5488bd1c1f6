import shlex
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core.errors import InputError
from spikeloom.core.settings import Section, describe_settings, parse_assignment
from spikeloom.runs.settings import Settings
from spikeloom.workflows.plan import config_text, make_plan, repeating_command
from tests.host.runs.toy import ToyTask


class Rule(Section):
    tau: float = 20.0
    gains: tuple[int, ...] = (1, 2)


class NestedSettings(Settings):
    rule: Rule = Rule()
    limit: int | None = 5
    label: str = "a"
    frozen: bool = False


class Nested(ToyTask):
    settings_type = NestedSettings
    recipes = {"tuned": {}, "paper": {"rule": {"tau": 5.0}, "limit": 7}}


def resolved(given, toml=None, task=Nested):
    if toml is not None:
        Path("c.toml").write_text(toml, encoding="utf-8")
    return make_plan(task, given, None if toml is None else "c.toml").settings


def test_flags_beat_the_file_which_beats_the_recipe():
    chosen = resolved({"limit": "9", "rule.gains": [3]}, 'recipe = "paper"\nlimit = 8\nseed = 4')
    assert (chosen.limit, chosen.seed, chosen.rule.tau, chosen.rule.gains) == (9, 4, 5.0, (3,))


def test_keys_in_any_case():
    chosen = resolved({"LIMIT": "None"}, 'Recipe = "Paper"\n[Rule]\nTau = 3')
    assert (chosen.limit, chosen.recipe, chosen.rule.tau) == (None, "paper", 3.0)


@pytest.mark.parametrize(
    ("given", "toml", "message"),
    [
        ({"limt": 1}, None, "Unknown setting limt. Did you mean limit?"),
        ({"rule.tua": 1}, None, "Did you mean rule.tau?"),
        ({"tau": 1}, None, "Did you mean rule.tau?"),
        ({}, "sed = 1", "Did you mean seed?"),
        ({"recipe": "papre"}, None, "Did you mean paper?"),
        ({"seed": -1}, None, "seed = -1: Input should be greater"),
        ({"rule.tau": "nan"}, None, "finite"),
        ({"rule.tau": "0,5"}, None, "rule.tau = '0,5'"),
        ({}, 'task = "maze"', "is for the task maze"),
        ({}, "format = 2", "has format 2"),
        ({}, "limit = 1\nLimit = 2", "limit is given twice"),
    ],
)
def test_a_mistake_is_named(given, toml, message):
    with pytest.raises(InputError) as failure:
        resolved(given, toml)
    assert message in str(failure.value)
    assert "\n" not in str(failure.value)


def test_a_path_in_a_config_file_is_found_beside_it(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/target.txt").write_text("1")
    (tmp_path / "study/c.toml").write_text('data = "target.txt"')
    assert make_plan(ToyTask, {}, "study/c.toml").settings.data == str(tmp_path / "study/target.txt")
    assert resolved({"data": "Ramp"}, task=ToyTask).data == "ramp"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.fixed_dictionaries(
        {"recipe": st.sampled_from(["tuned", "paper"])},
        optional={
            "limit": st.none() | st.integers(0, 9),
            "label": st.text("a '\"[=$;é\\", max_size=5),
            "frozen": st.booleans(),
            "rule.tau": st.floats(-1e9, 1e9),
            "rule.gains": st.lists(st.integers(0, 9), max_size=3),
        },
    )
)
def test_the_config_the_command_and_the_listing_each_repeat_the_settings(asked):
    chosen = resolved(asked)
    assert resolved({}, config_text(Nested, chosen)) == chosen
    assert resolved(tomllib.loads(describe_settings(chosen))) == chosen
    words = shlex.split(repeating_command(Nested, chosen))[4:]
    pairs = zip(words[::2], words[1::2], strict=True)
    assert resolved(dict(parse_assignment(b if a == "--set" else f"{a[2:]}={b}") for a, b in pairs)) == chosen
