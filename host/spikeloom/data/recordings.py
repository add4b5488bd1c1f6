"""Event recordings: N-MNIST's `.bin`, camera files through faery, and tonic-style structured arrays."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.core.extras import need
from spikeloom.data import arrays, folders, limits
from spikeloom.data.files import read_bytes
from spikeloom.data.samples import Samples, Splits

CAMERA_TYPES = {".aedat4": "aedat", ".raw": "evt", ".dat": "dat", ".es": "es"}
ENDINGS = (".bin", ".npy", *CAMERA_TYPES)
EVENT = np.dtype([("t", "i8"), ("x", "i4"), ("y", "i4"), ("p", "?")])  # t in microseconds
NMNIST_SENSOR = (34, 34)
NMNIST_EVENT_BYTES = 5
NMNIST_OVERFLOW_Y = 240  # not an event: it adds 2^13 microseconds to all that follow
EVT3_TIME_HIGH = 0x8000
UNSTATED = (limits.SENSOR_SIDE, limits.SENSOR_SIDE)

Sensor = tuple[int, int]  # width, height


class Recording(NamedTuple):
    name: str
    sensor: Sensor | None  # if the file states it
    chunks: Iterable[np.ndarray]  # of EVENT, so that a long recording is never all in memory


def open_recording(item: Any) -> Recording:
    """From a path, a structured array or a Recording."""
    if isinstance(item, Recording):
        return item
    if isinstance(item, np.ndarray):
        return Recording("The array", None, [as_events(item, "The array")])
    path = Path(item)
    if path.suffix.lower() == ".bin":
        return Recording(str(path), None, [read_nmnist(path)])
    if path.suffix.lower() == ".npy":
        return Recording(str(path), None, [as_events(arrays.read_arrays(path)["x"], path)])
    if path.suffix.lower() in CAMERA_TYPES:
        return _open_camera_file(path)
    raise InputError(f"{path} is not an event recording. Give a file ending in {', '.join(ENDINGS)}.")


def read_nmnist(path: Path) -> np.ndarray:
    content = read_bytes(path, limits.EVENTS_IN_MEMORY * NMNIST_EVENT_BYTES, may_be_gzipped=False)
    if len(content) % NMNIST_EVENT_BYTES:
        raise InputError(
            f"{path} is truncated or not an N-MNIST recording: its {len(content):,} bytes are not whole "
            f"{NMNIST_EVENT_BYTES}-byte events. Copy it again or remove it."
        )
    raw = np.frombuffer(content, [("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
    overflow = raw["y"] == NMNIST_OVERFLOW_Y
    events = np.empty(len(raw), EVENT)
    events["x"], events["y"], events["p"] = raw["x"], raw["y"], raw["high"] >> 7
    events["t"] = ((raw["high"] & 0x7F).astype(np.int64) << 16 | raw["low"]) + (np.cumsum(overflow) << 13)
    return events[~overflow]


def as_events(array: np.ndarray, where: object) -> np.ndarray:
    """From fields t, x and perhaps y and p, in any order and of any number type."""
    fields = {name.lower(): array[name] for name in array.dtype.names or ()}
    if array.ndim != 1 or not {"t", "x"} <= fields.keys():
        raise InputError(
            f"{where} is not a list of events. Give a structured array with the fields x, y, t, p."
        )
    limits.check(len(array), limits.EVENTS_IN_MEMORY, f"Events in {where}", "Cut the recording.")
    if fields["t"].dtype.kind == "f" and (fields["t"] % 1 != 0).any() and not np.ptp(fields["t"]) >= 1000:
        raise InputError(f"{where} seems to give its times in seconds. Give them in microseconds.")
    events = np.zeros(len(array), EVENT)
    events["t"] = fields["t"]
    for axis in fields.keys() & {"x", "y"}:
        events[axis] = fields[axis].astype(np.int64).clip(-(1 << 30), 1 << 30)
    events["p"] = fields.get("p", fields.get("on", fields.get("polarity", 0))) > 0
    return events


def _open_camera_file(path: Path) -> Recording:
    faery = need("faery", extra="events")
    options = {"dimensions_fallback": UNSTATED, "file_type": CAMERA_TYPES[path.suffix.lower()]}

    def chunks() -> Iterator[np.ndarray]:
        with _naming_faults(path), _clear_of_the_wrap(path) as readable:
            for packet in faery.events_stream_from_file(readable, **options):
                yield as_events(packet, path)

    with _naming_faults(path):
        sensor = faery.events_stream_from_file(path, **options).dimensions()
    return Recording(str(path), None if sensor == UNSTATED else sensor, chunks())


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # faery raises the base class
        raise InputError(f"Cannot read the recording {path} ({error}). Replace or remove it.") from None


@contextmanager
def _clear_of_the_wrap(path: Path) -> Iterator[Path]:
    """faery takes an EVT3 clock that starts within 8 ms of its wrap for a glitch, and loses those times.

    Such a file is read from a copy that sets the clock half way first.
    """
    with path.open("rb") as file, TemporaryDirectory() as folder:
        start = file.read(1 << 16)
        header = re.findall(rb"\A(?:% .*\n)*", start)[0]
        words = np.frombuffer(start, "<u2", (len(start) - len(header)) // 2, len(header))
        clock = words[words & 0xF000 == EVT3_TIME_HIGH][:1] & 0xFFF
        is_evt3 = path.suffix.lower() == ".raw" and not re.search(rb"(?i)evt ?2", header)
        if is_evt3 and (clock >= 0xFFE).any():
            path = Path(folder, path.name)
            with path.open("wb") as copy:
                copy.write(header + (EVT3_TIME_HIGH | 0x800).to_bytes(2, "little") + start[len(header) :])
                shutil.copyfileobj(file, copy)
        yield path


def find_splits(path: Path) -> Splits:
    """Class folders of recordings, or the file in which `keep_recordings` put arrays."""
    if path.is_dir():
        return folders.find_splits(path, ENDINGS)
    stored = arrays.read_arrays(path) if path.suffix.lower() == ".npz" else {}
    if not {"events", "lengths", "labels"} <= stored.keys():
        raise InputError(f"{path} is no set of recordings. Give a folder with a folder for each class.")
    events = as_events(stored["events"], path) if stored["events"].dtype != EVENT else stored["events"]
    sensor = tuple(stored["sensor"].tolist()) if "sensor" in stored else None
    pieces = np.split(events, np.cumsum(stored["lengths"])[:-1])
    items = np.fromiter((Recording(f"Recording {n}", sensor, [p]) for n, p in enumerate(pieces)), object)
    return Splits(lambda: Samples.labelled(items, stored["labels"], path))


def keep_recordings(data: Any) -> str:
    """A tonic data set or any other sequence of `(events, label)`, or `(recordings, labels)`."""
    try:
        is_two_lists = len(data) == 2 and not np.isscalar(data[0][1]) and isinstance(data, tuple)
        pairs = list(zip(*data, strict=True) if is_two_lists else (data[n] for n in range(len(data))))
        recordings = [as_events(events, f"Recording {n}") for n, (events, _) in enumerate(pairs)]
        stored: Mapping[str, Any] = {
            "events": np.concatenate(recordings),
            "lengths": [len(events) for events in recordings],
            "labels": [label for _, label in pairs],
            **({"sensor": data.sensor_size[:2]} if getattr(data, "sensor_size", None) else {}),
        }
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError, LookupError):
        raise InputError(
            "data must be a path, a sequence of (events, label), or (recordings, labels)."
        ) from None
    return arrays.keep(stored)
