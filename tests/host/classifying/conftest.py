import pytest

import spikeloom
from tests.host.data.writers import bars, write_class_folders


@pytest.fixture
def train(tmp_path_factory):
    def train(data, task="images", **settings):
        settings = {"net": "32", "epochs": 10, "report": False, "quiet": True, **settings}
        return spikeloom.train(task, tmp_path_factory.mktemp("run"), data=data, **settings)

    return train


@pytest.fixture(scope="session")
def inked_run(tmp_path_factory):
    """Trained on PNG files of dark bars on white, with awkward class names."""
    folder, (pictures, labels) = tmp_path_factory.mktemp("inked"), bars(90)
    write_class_folders(folder / "data", 255 - pictures, labels, ["=top", "middle, $x_$", "zuunterst ä"])
    return spikeloom.train("images", folder / "run", data=folder / "data", epochs=10, jitter=0, quiet=True)
