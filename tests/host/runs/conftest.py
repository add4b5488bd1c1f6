import pytest

import spikeloom
from spikeloom.runs.task import defined_tasks
from tests.host.runs.toy import ToyTask


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Default run folders, and the marks of trusted task files, stay out of the user's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("spikeloom.core.plugins.MARKS", tmp_path / "marks")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    return spikeloom.train(ToyTask, tmp_path_factory.mktemp("unbroken"), quiet=True)


@pytest.fixture(autouse=True)
def own_task_names():
    """A test that loads a copy of the toy task must not leave it under the toy's name."""
    before = dict(defined_tasks)
    yield
    defined_tasks.update(before)
