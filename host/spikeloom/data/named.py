"""Data sets that go by a name: two that are downloaded once, and one that comes with the package."""

from pathlib import Path
from typing import NamedTuple

from spikeloom.core.errors import SpikeloomError
from spikeloom.core.progress import say
from spikeloom.data.files import cache_folder

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
TIMEOUT_SECONDS = 20


class Download(NamedTuple):
    url: str
    md5: tuple[str, ...]  # of FILES, as their publishers give them


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}
BUNDLED = "mnist-small"
NAMES = (*DOWNLOADS, BUNDLED)


def fetch(name: str) -> Path:
    """The folder with a named data set's IDX files."""
    if name == BUNDLED:
        return Path(__file__).with_name("mnist_small")
    folder, download = cache_folder(name), DOWNLOADS[name]
    for file, md5 in zip(FILES, download.md5, strict=True):
        if not (folder / file).exists():  # a file gets its name only once its checksum is right
            _download(download.url + file, md5, folder / file)
    return folder


def _download(url: str, md5: str, path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    say(f"Downloading {url}")
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        pooch.retrieve(url, f"md5:{md5}", path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = f"is this machine offline? {type(error).__name__}"
        cause = cause if isinstance(error, OSError) else "what arrived has the wrong checksum"
        raise SpikeloomError(
            f"Cannot download {url} ({cause}).\n"
            f"Copy the four IDX files into a folder and give it as --data, or use --data {BUNDLED}."
        ) from None
