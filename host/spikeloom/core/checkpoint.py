"""A saved network: named tensors in a safetensors file, with its settings and position as JSON."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike, write_atomically

FORMAT = 1
FILE_NAME = "checkpoint.safetensors"
JOURNAL = "metrics.journal"  # beside a run's checkpoint, which points into it
ARRAY_HOLDERS = ("tensors", "state", "progress")


@dataclass
class Checkpoint:
    """A network, and all that learning needs to go on.

    Args:
        task: The name of the task that can score it.
        settings: That task's, as JSON.
        tensors: The weights, by name.
        metadata: JSON that stays with the network, such as its classes and scaling.
        state: The task's, between blocks.
        progress: The training loop's. It is empty outside a run folder.
    """

    task: str
    settings: dict[str, Any]
    tensors: dict[str, np.ndarray]
    metadata: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    progress: dict[str, Any] = field(default_factory=dict)

    @property
    def weights_sha256(self) -> str:
        """A hash of the tensors' names, shapes and values, whatever type holds them."""
        digest = hashlib.sha256()
        for name, tensor in sorted(self.tensors.items()):
            digest.update(f"{name}{np.shape(tensor)}".encode())
            digest.update(np.asarray(tensor, "<f8").tobytes())
        return digest.hexdigest()

    def write(self, folder: PathLike, name: str = FILE_NAME) -> Path:
        header: dict[str, Any] = {"task": self.task, "settings": self.settings, "facts": self.metadata}
        arrays = {}
        for holder in ARRAY_HOLDERS:
            header[holder] = {}
            for key, value in getattr(self, holder).items():
                if holder == "tensors" or isinstance(value, np.ndarray):
                    arrays[f"{holder}/{key}"] = np.asarray(value, order="C")
                else:
                    header[holder][key] = value
        text = to_json(header)
        metadata = {"format": str(FORMAT), "spikeloom": text, "sha256": _digest(text, arrays)}
        path = Path(folder, name)
        write_atomically(path, safetensors.numpy.save(arrays, metadata))
        return path

    @classmethod
    def read(cls, path: PathLike) -> "Checkpoint":
        """Read a run folder, a saved model's folder or a checkpoint file."""
        path = Path(path)
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a run folder or a saved network.")
        if path.is_dir():
            path /= FILE_NAME
            if not path.is_file():
                raise InputError(f"{path.parent} is not a run folder: it has no {FILE_NAME}.")
        header, arrays = _read_verified(path)
        for key, array in arrays.items():
            holder, _, name = key.partition("/")
            header[holder][name] = array
        return cls(metadata=header.pop("facts"), **header)


def to_json(value: Any, indent: int | None = None) -> str:
    """JSON that takes NumPy's numbers and arrays too."""
    return json.dumps(value, indent=indent, default=lambda item: item.tolist())


def _read_verified(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    damaged = f"{path} is damaged, or is not a Spikeloom checkpoint. Give a run folder, or restore a copy."
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if "spikeloom" not in metadata:
                raise InputError(damaged)
            if metadata.get("format") != str(FORMAT):
                raise InputError(
                    f"{path} has checkpoint format {metadata.get('format')}, and this version reads "
                    f"format {FORMAT}. Upgrade Spikeloom."
                )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
    except safetensors.SafetensorError as error:
        raise InputError(damaged) from error
    if _digest(metadata["spikeloom"], arrays) != metadata.get("sha256"):
        raise InputError(damaged)
    return json.loads(metadata["spikeloom"]), arrays


def _digest(header: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(header.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key}{array.shape}{array.dtype.name}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
