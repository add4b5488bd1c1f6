import numpy as np
import pytest
from PIL import Image

import spikeloom
from spikeloom.core.errors import InputError
from spikeloom.data.folders import files_under, find_splits
from spikeloom.data.pictures import PICTURES
from tests.host.data.writers import bars, write_class_folders

PETS = ["cats", "dogs"]


def write(root, **counts):
    """So many pictures of cats and dogs under each path, whose `__` stands for a slash."""
    for path, count in counts.items():
        write_class_folders(root / path.replace("__", "/"), *bars(count, classes=2), PETS)
    return root


def sizes(splits):
    assert splits.train().classes == PETS
    return [split and len(split()) for split in (splits.train, splits.test)]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("n-cars_train", "n-cars_test"),
        ("seg_train__seg_train", "seg_test__seg_test"),
        ("TrainData", "ValData"),
        ("archive__Training", "archive__Evaluation"),
        ("trainval2012", "TESTSET"),
    ],
)
def test_folders_that_hold_the_same_class_folders_are_splits(tmp_path, train, test):
    assert sizes(find_splits(write(tmp_path, **{train: 8, test: 4}), PICTURES)) == [8, 4]


def test_what_is_in_neither_split_is_named(tmp_path, capsys):
    write(tmp_path, train=8, test=4, valid=2)
    (tmp_path / "unlabelled").mkdir()
    Image.new("L", (8, 8)).save(tmp_path / "unlabelled/1.png")
    assert sizes(find_splits(tmp_path, PICTURES)) == [8, 4]
    said = capsys.readouterr().err
    assert "Passing over 3 pictures" in said and "unlabelled" in said and "valid" in said


def test_splits_inside_each_class(tmp_path):
    for pet in PETS:
        write_class_folders(tmp_path / pet, bars(3)[0], [0, 0, 1], ["train", "test"])
    assert sizes(find_splits(tmp_path, PICTURES)) == [4, 2]


@pytest.mark.parametrize("outer", [("monday", "tuesday"), ("car", "train"), ("strain", "valve")])
def test_folders_that_could_be_either_are_refused_until_the_user_says(tmp_path, outer):
    write(tmp_path, **dict.fromkeys(outer, 4))
    with pytest.raises(InputError, match=r"--label outer.* cats, dogs \(--label inner"):
        find_splits(tmp_path, PICTURES)
    assert find_splits(tmp_path, PICTURES, "outer").train().classes == list(outer)
    assert sizes(find_splits(tmp_path, PICTURES, "inner")) == [8, None]


def test_a_class_may_have_folders_of_its_own(tmp_path):
    for pet, inner in zip(PETS, (["2023", "tabby", "ginger"], ["2023", "pug", "collie"]), strict=True):
        write_class_folders(tmp_path / pet, *bars(3), inner)
    (tmp_path / "cats/tabby/up").symlink_to(tmp_path.parent)
    assert sizes(find_splits(tmp_path, PICTURES)) == [6, None]


@pytest.mark.parametrize("layout", [{".": 12}, {"train": 12, "test": 4}])
def test_runs_inside_the_data_are_no_samples(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(write(tmp_path, **layout))
    settings = {"data": ".", "net": "16", "epochs": 1, "quiet": True}
    runs = [spikeloom.train("images", out, **settings) for out in ("runs/first", "second", "runs/third")]
    assert list(runs[0].path.glob("*.png"))
    assert len({run.summary["weights_sha256"] for run in runs}) == 1


@pytest.mark.parametrize(
    "name", ["@eaDir/{}.png/SYNOPHOTO_THUMB_M.jpg", "thumbs/{}.jpg", "small/tn_{}_x.png"]
)
def test_thumbnails_are_no_samples(tmp_path, name):
    pictures, labels = bars(12, side=64, classes=2)
    write_class_folders(tmp_path, pictures, labels, PETS)
    for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        path = tmp_path / PETS[label] / name.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).resize((24, 24)).save(path)
    assert sizes(find_splits(tmp_path, PICTURES)) == [12, None]


def test_other_pictures_under_the_same_names_are_samples(tmp_path):
    (tmp_path / "more").mkdir()
    Image.new("L", (64, 64), 0).save(tmp_path / "1.png")
    Image.new("L", (24, 24), 99).save(tmp_path / "more/1.png")
    assert len(files_under(tmp_path, PICTURES)) == 2


def test_pictures_are_known_by_their_content_and_the_rest_is_named(tmp_path, capsys):
    names = {"a.jfif": "JPEG", "b": "PNG", "c.jpg_large": "JPEG", "d.pnm": "PPM", "e.avif": "AVIF"}
    for name, kind in names.items():
        Image.fromarray(np.zeros((8, 8), np.uint8)).save(tmp_path / name, kind)
    (tmp_path / "bmi.csv").write_text("BMI,age\n22,40\n")
    assert files_under(tmp_path, PICTURES) == [str(tmp_path / name) for name in names]
    assert "not pictures (1 .csv)" in capsys.readouterr().err
    (tmp_path / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(20))
    with pytest.raises(InputError, match=r"phone.HEIC is a HEIC picture"):
        files_under(tmp_path, PICTURES)
