import csv
import errno
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.extras import need
from spikeloom.core.files import MAX_TOML_BYTES, csv_text, read_toml, write_atomically


def written(*cells):
    return next(csv.reader(io.StringIO(csv_text([cells]), newline="")))


def test_formulas_stay_text_and_numbers_stay_numbers():
    assert written("=1+1", "@x", "+a", "-2+3", "\t=1") == ["'=1+1", "'@x", "'+a", "'-2+3", "'\t=1"]
    assert written(-1.5, "-1", "+2.5", None, "a=b") == ["-1.5", "-1", "+2.5", "", "a=b"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("=+-@\t\r\n,\"' a1."), min_size=2, max_size=4))
def test_any_text_comes_back_in_its_own_cell(cells):
    for cell, read in zip(cells, written(*cells), strict=True):
        assert read in (cell, "'" + cell)
        assert not read.startswith(("=", "@", "\t", "\r"))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_toml_as_editors_save_it(tmp_path, mark, end):
    (tmp_path / "a.toml").write_bytes((mark + end.join(["# é", "", "a = 1", 'b = "x"'])).encode())
    assert read_toml(tmp_path / "a.toml") == {"a": 1, "b": "x"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a = 1\nrate = 0,5", "line 2"),
        ("a = 1".encode("utf-16"), "not UTF-8"),
        (b"#" * (MAX_TOML_BYTES + 1), "limit"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
    ],
    ids=["comma", "utf-16", "large", "deep"],
)
def test_bad_toml_names_the_cause(tmp_path, data, cause):
    (tmp_path / "a.toml").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_toml(tmp_path / "a.toml")


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as failure:
        write_atomically(tmp_path / "a", "new")
    assert failure.value.filename == str(tmp_path / "a")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]


def test_a_missing_library_names_its_extra():
    with pytest.raises(SpikeloomError, match=r"spikeloom\[sweep\]"):
        need("spikeloom.absent", extra="sweep")
