"""Finding a task: a built-in one by name, or a user's own as a class or in a Python file."""

import hashlib
import importlib.util
import inspect
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

import platformdirs

from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike
from spikeloom.core.settings import nearest
from spikeloom.runs.task import Task, defined_tasks

TaskLike = type[Task] | PathLike

MARKS = platformdirs.user_cache_path("spikeloom") / "tasks"
# Each is the class NameTask in spikeloom.tasks.NAME, and the command `spikeloom train NAME`.
BUILT_IN = {
    "images": "Classify pictures or sensor features, by Spike-BP.",
    "events": "Classify event recordings, by Spike-BP.",
    "maze": "Find the goal of a maze, by actor-critic STDP.",
    "value": "Learn the value of a 1-D track, with the critic alone.",
    "lane": "Keep a lane from an event camera, by R-STDP.",
    "gym": "Act in a Gymnasium environment, by actor-critic STDP.",
}


def find_task(task: TaskLike) -> type[Task]:
    """A task class from itself, its name, FILE.py or FILE.py:Class."""
    if isinstance(task, type):
        if task.name in BUILT_IN and task is not find_task(task.name):
            raise InputError(f"{task.name} is a built-in task. Give {task.__name__} another `name`.")
        return task
    name = str(task)
    if name in BUILT_IN:
        return pkgutil.resolve_name(f"spikeloom.tasks.{name}:{name.title()}Task")
    if name in defined_tasks:
        return defined_tasks[name]
    file, suffix, class_name = name.rpartition(".py")
    if not suffix:
        raise InputError(f"Unknown task {name}. {nearest(name, [*BUILT_IN, 'FILE.py'])}")
    return _load(Path(file + suffix).resolve(), class_name.removeprefix(":"))


def task_of(checkpoint: Checkpoint) -> type[Task]:
    """The task that saved a network.

    A run folder may come from anyone, so the file that it names is run only if this user has run it before.
    """
    if checkpoint.task in BUILT_IN or checkpoint.task in defined_tasks:
        return find_task(checkpoint.task)
    source = checkpoint.progress.get("source")
    if source and _mark(Path(source)).exists() and Path(source).is_file():
        return _load(Path(source), checkpoint.task)
    raise InputError(
        f"This network belongs to the task {checkpoint.task}, which is not built in. "
        f"Give its Python file with --task {source or 'FILE.py'}, or import its class first."
    )


def source_of(task: type[Task]) -> str | None:
    """The file that defines a user's task."""
    return None if task.name in BUILT_IN else getattr(sys.modules.get(task.__module__), "__file__", None)


def _load(path: Path, name: str) -> type[Task]:
    if not path.is_file():
        raise InputError(f"The task file {path} does not exist.")
    module_name = f"spikeloom_task_{_mark(path).name[:16]}"
    module = _imported(path, module_name)
    tasks = [
        task
        for _, task in inspect.getmembers(module, inspect.isclass)
        if issubclass(task, Task) and task.__module__ == module_name and not inspect.isabstract(task)
    ]
    chosen = [task for task in tasks if name in ("", task.name, task.__name__)]
    if not tasks:
        raise InputError(f"{path} defines no complete subclass of spikeloom.Task.")
    if len(chosen) != 1:
        names = ", ".join(task.__name__ for task in tasks)
        raise InputError(f"{path} defines {names}. Choose one, as in {path.name}:{tasks[0].__name__}")
    _mark(path).parent.mkdir(parents=True, exist_ok=True)
    _mark(path).touch()
    return find_task(chosen[0])


def _imported(path: Path, name: str) -> ModuleType:
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.parent))  # as for a script, the files beside it can be imported
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _mark(path: Path) -> Path:
    """The file whose existence says that this user has named `path` as a task."""
    return MARKS / hashlib.sha256(bytes(path)).hexdigest()
