"""Downloads, from a server on loopback."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from spikeloom.core.errors import SpikeloomError
from spikeloom.data import named
from spikeloom.data.sources import find_splits
from tests.host.data.writers import bars, write_idx_set


@pytest.fixture
def server(tmp_path, monkeypatch):
    served = write_idx_set(tmp_path / "served", bars(9), bars(3), gzipped=True)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    md5 = tuple(hashlib.md5((served / file).read_bytes()).hexdigest() for file in named.FILES)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(
        named, "DOWNLOADS", {"mnist": named.Download(f"http://127.0.0.1:{server.server_port}/", md5)}
    )
    monkeypatch.setattr(named, "cache_folder", lambda name: tmp_path / "cache" / name)
    yield server
    stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(server):
    assert len(find_splits("mnist").train()) == 9
    stop(server)
    assert len(find_splits("mnist").test()) == 3


def test_a_wrong_checksum_leaves_no_file(server, tmp_path):
    (tmp_path / "served" / named.FILES[0]).write_bytes(b"something else")
    with pytest.raises(SpikeloomError, match="wrong checksum"):
        find_splits("mnist")
    assert not list((tmp_path / "cache/mnist").iterdir())


def test_offline_the_way_out_is_given(server):
    stop(server)
    with pytest.raises(SpikeloomError, match=r"offline.*\n.*--data mnist-small"):
        find_splits("mnist")
