import gzip
import tracemalloc
import zipfile

import numpy as np
import pytest
from PIL import Image

from spikeloom.core.errors import InputError
from spikeloom.data import arrays, limits, pictures
from spikeloom.data.idx import read_idx
from spikeloom.data.samples import Samples
from spikeloom.data.sources import find_splits
from tests.host.data.writers import bars, idx_bytes, write_class_folders, write_idx_set

X, Y = bars(12)


@pytest.mark.parametrize("gzipped", [False, True])
def test_an_idx_folder(tmp_path, gzipped):
    splits = find_splits(str(write_idx_set(tmp_path, (X, Y), (X[:5], Y[:5]), gzipped)))
    assert np.array_equal(splits.train().items, X)
    assert np.array_equal(splits.train().labels, Y)
    assert len(splits.test()) == 5


def test_idx_values_are_big_endian(tmp_path):
    values = np.array([[1.5, -2], [300, 4]], ">f4")
    (tmp_path / "floats.idx").write_bytes(idx_bytes(values, 0x0D))
    assert read_idx(tmp_path / "floats.idx").tolist() == values.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(X)[:-1], "truncated: it holds 767 of the 768 bytes"),
        (idx_bytes(X)[:9], "truncated inside its header"),
        (idx_bytes(X) + b"\0", "longer than"),
        (gzip.compress(idx_bytes(X))[:-20], "truncated or damaged"),
        (b"<html>Not found</html>", "not an IDX file"),
        (b"", "not an IDX file"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "past the limit"),
        (b"\0\0\x08\x01\xf0\0\0\0", "truncated"),
    ],
    ids=range(8),
)
def test_a_bad_idx_file_is_refused_without_spending_memory(tmp_path, content, message):
    (tmp_path / "bad.idx").write_bytes(content)
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        read_idx(tmp_path / "bad.idx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(("lost", "message"), [("train-labels", "labels of"), ("t10k-images", "images of")])
def test_a_missing_idx_file_is_named(tmp_path, lost, message):
    write_idx_set(tmp_path, (X, Y), (X, Y))
    next(tmp_path.glob(f"{lost}*")).unlink()
    with pytest.raises(InputError, match=f"{message} .* are missing"):
        find_splits(str(tmp_path)).train()


def test_the_bundled_digits():
    splits = find_splits("mnist-small")
    assert (splits.train().items.shape, len(splits.test())) == ((5000, 28, 28), 1000)
    assert splits.train().labels[:5].tolist() == [5, 0, 4, 1, 9]


@pytest.mark.parametrize("names", [("x", "y"), ("X_train", "y_train"), ("train_images", "train_labels")])
def test_an_npz_file(tmp_path, names):
    np.savez(tmp_path / "set.npz", **dict(zip(names, (X, np.eye(3)[Y]), strict=True)))
    splits = find_splits(str(tmp_path / "set.npz"))
    assert np.array_equal(splits.train().labels, Y)
    assert splits.test is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a": X, "b": Y}, "has the arrays a, b"),
        ({"x": X, "y": Y[1:]}, "12 samples but labels of shape"),
        ({"x": np.where(X, np.nan, 0), "y": Y}, "sample 0 holds NaN"),
        ({"x": X, "y": np.array([{}] * 12)}, "Python objects"),
    ],
)
def test_a_bad_npz_file(tmp_path, content, message):
    np.savez(tmp_path / "set.npz", **content)
    with pytest.raises(InputError, match=message):
        find_splits(str(tmp_path / "set.npz")).train()


@pytest.mark.parametrize(
    "names",
    [
        "training_data training_labels test_data test_labels",
        "Xtrain ytrain Xtest ytest",
        "trainX trainY valX valY",
        "train_set_x train_set_y test_set_x test_set_y",
        "train-images train-labels validation-images validation-labels",
        "x y testing_features testing_targets",
    ],
)
def test_the_splits_of_an_npz_file(tmp_path, names):
    np.savez(tmp_path / "set.npz", **dict(zip(names.split(), (X, Y, X[:5], Y[:5]), strict=True)))
    assert [len(split()) for split in find_splits(str(tmp_path / "set.npz"))[:2]] == [12, 5]


@pytest.mark.parametrize(
    "names", ["x_tr y_tr x_test y_test", "x_train y_train x_te y_te", "arr_0 arr_1 arr_2 arr_3"]
)
def test_samples_under_a_name_that_says_nothing_are_refused(tmp_path, names):
    np.savez(tmp_path / "set.npz", **dict(zip(names.split(), (X, Y, X[:5], Y[:5]), strict=True)))
    with pytest.raises(InputError, match="Name them x and y, or x_train"):
        find_splits(str(tmp_path / "set.npz"))


def test_test_arrays_alone_are_not_both_splits(tmp_path, capsys):
    np.savez(tmp_path / "set.npz", x_test=X, y_test=Y, names=["a", "b", "c"])
    assert find_splits(str(tmp_path / "set.npz")).test is None
    assert "Passing over the arrays names" in capsys.readouterr().err


def test_an_archive_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DATA_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "set.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(20_000))
    with pytest.raises(InputError, match="20,000 is past the limit"):
        find_splits(str(tmp_path / "set.npz"))


def test_arrays_from_python_are_kept_under_a_name_that_follows_their_content():
    path = arrays.keep_pairs(((X, Y), (X[:3], Y[:3])))
    assert path == arrays.keep_pairs(((X.copy(), list(Y)), (X[:3], Y[:3]))) != arrays.keep_pairs((X, Y))
    assert len(find_splits(path).test()) == 3


def test_class_folders_among_stray_files(tmp_path):
    write_class_folders(tmp_path / "Train", X, Y, ["10", "9", "train"])
    write_class_folders(tmp_path / "test", X[:4], Y[:4], ["10", "9", "TRAIN"])
    for stray in ("Train/9/Thumbs.db", "Train/9/._0.png", "Train/notes.txt", "README.md"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "Train/.ipynb_checkpoints").mkdir()
    splits = find_splits(str(tmp_path))
    train = splits.train()
    assert (train.classes, len(train)) == (["9", "10", "train"], 12)
    assert sorted(splits.test().in_classes(train.classes).labels) == sorted([1, 0, 2][n] for n in Y[:4])


def test_every_kind_of_picture_file_gives_the_same_pixels(tmp_path):
    dark = np.full((16, 12), 255, np.uint8)
    dark[4:12, 2:6] = 0
    picture, turned = Image.fromarray(dark), Image.Exif()
    turned[0x0112] = 6
    picture.save(tmp_path / "grey.PNG")
    picture.convert("RGB").save(tmp_path / "rgb.JPEG", quality=98)
    picture.convert("P").save(tmp_path / "palette.png")
    picture.convert("1").save(tmp_path / "bits.png")
    picture.convert("CMYK").save(tmp_path / "print.jpg", quality=98)
    picture.rotate(90, expand=True).save(tmp_path / "phone.jpg", quality=98, exif=turned)
    picture.resize((120, 160), Image.Resampling.NEAREST).save(tmp_path / "large.png")
    Image.fromarray(dark.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([0 * dark] * 3 + [255 - dark])).save(tmp_path / "ink-on-nothing.png")
    paths = np.array([str(path) for path in tmp_path.iterdir()], object)
    assert pictures.common_shape(paths) == (16, 12, 1)
    for path, pixels in zip(paths, pictures.load(paths, (16, 12, 1)), strict=True):
        assert np.abs(pixels[..., 0] - dark).mean() < 10, path


def test_colour_light_ink_and_the_low_bits_of_deep_pictures_are_kept(tmp_path):
    Image.new("RGB", (2, 2), "red").save(tmp_path / "0.png")
    Image.fromarray(np.array([[[255, 255], [255, 0]]] * 2, np.uint8)).save(tmp_path / "1.png")
    Image.fromarray(np.array([[10, 20]] * 2, np.uint16)).save(tmp_path / "2.png")
    paths = np.array([str(tmp_path / f"{n}.png") for n in range(3)], object)
    red, ink, deep = pictures.load(paths, pictures.common_shape(paths))
    assert red[0, 0].tolist() == [255, 0, 0]
    assert ink[0, :, 0].tolist() == [255, 0]
    assert deep[0, :, 0] * 257 == pytest.approx([10, 20])


def test_a_damaged_or_huge_picture_is_named(tmp_path, monkeypatch):
    path = tmp_path / "noise.png"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"Cannot read the picture .*noise.png"):
        pictures.load(np.array([str(path)], object), (8, 8, 1))
    monkeypatch.setattr(limits, "PICTURE_PIXELS", 4000)
    with pytest.raises(InputError, match="4,096 is past the limit"):
        pictures.load(np.array([str(path)], object), (8, 8, 1))


def test_pytorchs_channel_order_is_recognised():
    assert pictures.common_shape(np.zeros((2, 3, 8, 9))) == (8, 9, 3)


def test_a_limit_takes_from_every_class_of_sorted_data():
    assert Samples.labelled(np.arange(12), np.sort(Y), "").first(4).labels.tolist() == [0, 1, 2, 0]
    assert Samples.labelled(np.arange(12), Y, "").first(4).items.tolist() == [0, 1, 2, 3]


def test_a_limit_takes_from_every_class_of_two_sorted_sessions():
    labels = np.tile(np.repeat([0, 1, 2], 40), 2)
    assert np.bincount(Samples.labelled(np.arange(240), labels, "").first(30).labels).tolist() == [10, 10, 10]


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_label_is_no_class(missing):
    for labels in (["a", missing, "b"], np.array([1, missing, 2], object)):
        with pytest.raises(InputError, match="sample 1 has no label"):
            Samples.labelled(np.arange(3), labels, "")
