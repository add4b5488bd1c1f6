import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spikeloom
from spikeloom import InputError
from spikeloom.reports.charts import MAX_POINTS, smoothed
from tests.host.runs import toy
from tests.host.runs.toy import ToyTask

AWKWARD = "<b>&amp; $x$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    @property
    def images(self):
        return {attributes["alt"]: attributes["src"] for tag, attributes in self.tags if tag == "img"}


def test_a_report_has_the_result_first_and_needs_no_other_file(unbroken):
    page, summary = Page(unbroken.path / "report.html"), unbroken.summary
    parts = [ToyTask.score.show(summary["error"]), "Learning curve", "Weights", "Where the cycles went"]
    parts += ["approach", "Settings", summary["command"].replace(toy.__file__, "toy.py")]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert "modelled" in page.text
    assert list(page.images) == ["Learning curve", "Weights"]
    assert all(url.startswith("data:image/") for url in page.images.values())
    assert not {"script", "link"} & {tag for tag, _ in page.tags}


def test_runs_are_compared_with_their_power_and_names_stay_text(unbroken, monkeypatch):
    monkeypatch.setattr(ToyTask, "score", spikeloom.Score("error", AWKWARD))
    other = spikeloom.train(ToyTask, "a&b", rate=0.1, report=False)
    (other.path / "power.csv").write_text("seconds,watts,rail,status\n0,2,r,ok\n1,,r,gap\n2,3,r,ok\n")
    page = Page(spikeloom.report(other, shutil.copytree(unbroken, "first"), title=AWKWARD))
    assert f"{AWKWARD} · a&b" in page.text
    assert "b" not in {tag for tag, _ in page.tags}
    assert page.tags.count(("tr", {"class": "differs"})) == 1
    assert "Power over time" in page.images


def test_a_run_with_nothing_to_learn_has_a_report():
    run = spikeloom.train(ToyTask, "run", samples=0)
    assert "nothing to learn" in Page(run.path / "report.html").text


def test_a_score_is_not_shown_when_what_it_needs_is_false():
    offset = spikeloom.Score("offset", "Offset", "{:.1f} m", needs="lap", otherwise="no lap")
    assert [offset.among({"offset": 0.5, "lap": lap}) for lap in (True, False)] == ["0.5 m", "no lap"]


def test_a_run_displays_itself_in_a_notebook(unbroken):
    assert "Learning curve" in unbroken._repr_html_()


def test_a_saved_network_is_not_taken_for_an_unfinished_run():
    with spikeloom.Classifier(4, 2, "8") as model:
        model.save("saved")
        model.save("saved.loom")
    for command in spikeloom.report, spikeloom.resume:
        with pytest.raises(InputError, match="saved network, not a run"):
            command("saved")
        with pytest.raises(InputError, match="it is a file"):
            command("saved.loom")


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_that_the_font_lacks_give_no_warning(unbroken):
    assert "猫" in Page(spikeloom.report(shutil.copytree(unbroken, "猫"), unbroken)).text


def test_a_report_never_replaces_another_kind_of_file(unbroken):
    with pytest.raises(InputError, match="HTML"):
        spikeloom.report(unbroken, out=unbroken.path / "metrics.csv")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-9, 9) | st.just(np.nan), max_size=40), st.integers(1, 50))
def test_a_smoothed_curve_stays_within_its_values_and_reaches_the_last(values, repeats):
    y = np.tile(values, repeats)
    x, smooth = smoothed(np.arange(len(y)) + 1, y)
    present = np.flatnonzero(np.isfinite(y))
    assert len(x) == min(len(present), MAX_POINTS)
    if len(present):
        assert x[-1] == present[-1] + 1
        assert np.nanmin(y) - 1e-6 <= smooth.min() <= smooth.max() <= np.nanmax(y) + 1e-6
