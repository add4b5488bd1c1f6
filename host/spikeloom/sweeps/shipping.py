"""Running on a cluster with no shared disk: input files go to the workers, and run folders come back."""

import io
import json
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from spikeloom.core import ownership
from spikeloom.core.errors import InputError
from spikeloom.core.files import write_atomically
from spikeloom.core.plugins import split_reference
from spikeloom.data import kept
from spikeloom.power import POWER
from spikeloom.runs import folder as layout
from spikeloom.sweeps.jobs import Job
from spikeloom.workflows.catalog import find_task, source_of
from spikeloom.workflows.plan import config_text, path_settings, repeating_command
from spikeloom.workflows.reporting import report
from spikeloom.workflows.results import write_json

MAX_SHIPPED_BYTES = 2 << 30


class Inputs(WorkerPlugin):
    """The files that the jobs name. The scheduler hands them to every worker, also one that joins later."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.name = f"spikeloom-{uuid.uuid4().hex}"
        kind = find_task(jobs[0].task)
        self.keys = list(path_settings(kind))
        self.source = None if isinstance(jobs[0].task, type) else source_of(kind)
        self.task = kind.name
        named = {self.source, *(job.settings[key] for job in jobs for key in self.keys)}
        paths = sorted({_split(name)[0] for name in named if name and Path(name).is_absolute()})
        self.places = {path: f"{number}/{path.name}" for number, path in enumerate(paths)}
        self.archive = _archive(self.places)

    def setup(self, worker: Any) -> None:
        self.folder = Path(worker.local_directory, self.name)
        self.folder.mkdir(0o700, exist_ok=True)
        zipfile.ZipFile(io.BytesIO(self.archive)).extractall(self.folder)

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def localised(self, job: Job) -> Job:
        """The job, naming this worker's copies."""
        task = self._copy(f"{self.source}:{self.task}") if self.source else job.task
        return replace(
            job, task=task, settings=job.settings | {key: self._copy(job.settings[key]) for key in self.keys}
        )

    def _copy(self, name: Any) -> Any:
        path, member = _split(str(name))
        return f"{self.folder / self.places[path]}{member and ':'}{member}" if path in self.places else name


def run_on_worker(inputs: str, job: Job, device: str) -> dict[str, bytes]:
    """Train in a scratch folder, and return its files."""
    worker = get_worker()
    plugin: Any = worker.plugins[inputs]
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        plugin.localised(job).run(Path(scratch), device)
        names = (name for name in ownership.recorded(Path(scratch)) if not kept.NAME.fullmatch(name))
        return {name: Path(scratch, name).read_bytes() for name in names}


def store_result(sweep: Path, job: Job, files: dict[str, bytes]) -> None:
    """Write a worker's run folder here, naming this machine's files again."""
    kind, folder = find_task(job.task), sweep / job.name
    with layout.writing(folder):
        layout.discard_replacement(folder)
        place = folder / layout.REPLACEMENT
        ownership.claim(place, *files.keys() & {*layout.GROWING, layout.INITIAL, POWER})
        for name in files.keys() - {layout.SUMMARY, layout.REPORT}:
            path = place / Path(name).name
            (write_atomically if name in ownership.recorded(place) else ownership.write)(path, files[name])
        saved = layout.Run(place).checkpoint
        saved.settings |= {key: job.settings[key] for key in path_settings(kind) if job.settings[key]}
        saved.progress["source"] = source_of(kind)
        saved.write(place)
        settings = kind.settings_from(saved.settings)
        ownership.write(place / layout.CONFIG, config_text(kind, settings))
        summary = json.loads(files[layout.SUMMARY]) | {"command": repeating_command(kind, settings)}
        write_json(place / layout.SUMMARY, summary)
        layout.finish(folder)
    if job.report:
        report(folder)


def _split(name: str) -> tuple[Path, str]:
    """The path in a setting, and the class that may follow a Python file."""
    return split_reference(name) or (Path(name), "")


def _archive(places: dict[Path, str]) -> bytes:
    members: dict[Path, str] = {}
    for path, place in places.items():
        if not path.exists():
            raise InputError(f"{path} does not exist here, so it cannot be sent to the workers.")
        files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
        members |= {file: Path(place, file.relative_to(path)).as_posix() for file in files}
    if (size := sum(file.stat().st_size for file in members)) > MAX_SHIPPED_BYTES:
        raise InputError(
            f"The sweep's files take {size / 2**30:.1f} GiB, and at most {MAX_SHIPPED_BYTES >> 30} GiB "
            "are sent to a cluster. Name a smaller folder."
        )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as zipped:
        for file, member in members.items():
            zipped.write(file, member)
    return archive.getvalue()
