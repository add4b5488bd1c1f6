"""A NIR graph as a chain of nodes, and what NIR's equations give in discrete time."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.core.extras import need
from spikeloom.data import limits

LINEAR = ("Affine", "Linear", "Conv2d", "SumPool2d", "AvgPool2d", "Flatten", "Scale")
SPIKING = ("IF", "LIF")
INTEGRATING = ("I", "LI")  # as the last node only
FORMAT = 1  # of what an export adds to the metadata
USUAL_STEP_SECONDS = 1e-4  # what snnTorch's exporter and the NIR paper's graphs assume


class Node(NamedTuple):
    name: str
    kind: str
    ir: Any

    def __str__(self) -> str:
        return f"The node '{self.name}' ({self.kind})"


class Dynamics(NamedTuple):
    """Each step: v = decay * v + gain * input + drift. Then a spike where v > threshold."""

    decay: np.ndarray
    gain: np.ndarray
    drift: np.ndarray


@dataclass(frozen=True)
class Chain:
    shape: tuple[int, ...]  # of the input: (features,) or (channels, height, width)
    nodes: list[Node]
    metadata: dict[str, Any]
    dt: float

    def dynamics(self, node: Node) -> Dynamics:
        """By forward Euler. Into an integrator a spike is an impulse of unit area, so dt drops out."""
        r = np.asarray(node.ir.r, float)
        if node.kind in ("IF", "I"):
            return Dynamics(np.ones_like(r), r, np.zeros_like(r))
        share = self.dt / np.asarray(node.ir.tau, float)
        if not ((share >= 0) & (share <= 1 + 1e-6)).all():
            raise InputError(
                f"{node} has a time constant below the step of {self.dt:g} s. Give a smaller dt."
            )
        return Dynamics(1 - np.minimum(share, 1), share * r, share * node.ir.v_leak)


def read_chain(source: Any, dt: float | None = None) -> Chain:
    """From a .nir file or a `nir.NIRGraph`."""
    graph = _read_graph(Path(source)) if isinstance(source, str | Path) else source
    first, *nodes, _ = _in_order(graph)
    for node in nodes:
        if node.kind not in LINEAR + SPIKING and not (node.kind in INTEGRATING and node is nodes[-1]):
            raise InputError(f"{node} is not supported. Use {', '.join(LINEAR + SPIKING)}, and last I or LI.")
        values = (value for value in vars(node.ir).values() if isinstance(value, np.ndarray))
        if any(value.dtype.kind == "f" and np.isnan(value).any() for value in values):
            raise InputError(f"{node} holds NaN. Export the network again.")
    shape = tuple(np.ravel(first.ir.input_type["input"]).tolist())
    while len(shape) in (2, 4) and shape[0] == 1:  # a batch axis
        shape = shape[1:]
    if len(shape) > 3 or not shape:
        raise InputError(f"{first} has the shape {shape}. Give it features, or channels, height and width.")
    # A time constant of 1 or more is counted in steps, not seconds.
    in_steps = all(np.min(node.ir.tau) >= 1 for node in nodes if hasattr(node.ir, "tau"))
    dt = dt or float(graph.metadata.get("dt", 1 if in_steps else USUAL_STEP_SECONDS))
    return Chain((1, *shape) if len(shape) == 2 else shape, nodes, graph.metadata, dt)


def _read_graph(path: Path) -> Any:
    nir = need("nir", extra="nir")
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        limits.check(_array_bytes(path), limits.GRAPH_BYTES, f"Bytes in {path}", "No such graph would fit.")
        return nir.read(path, type_check=False)  # shapes are checked as the layers are built
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AssertionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a NIR file ({error!s:.120}). Export it again."
        ) from None


def _array_bytes(path: Path) -> int:
    """Once decompressed."""
    sizes: list[int] = []
    with need("h5py", extra="nir").File(path) as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)


def _in_order(graph: Any) -> list[Node]:
    """From the input to the output."""
    nodes = {name: Node(name, type(ir).__name__, ir) for name, ir in getattr(graph, "nodes", {}).items()}
    order = [node for node in nodes.values() if node.kind == "Input"]
    if len(order) != 1:
        raise InputError(f"The graph has {len(order)} Input nodes. Give it exactly one.")
    while order[-1].kind != "Output":
        node = order[-1]
        targets = [target for source, target in graph.edges if source == node.name]
        sources = [source for source, target in graph.edges if target == node.name]
        if len(targets) != 1 or targets[0] not in nodes or len(sources) != (node.kind != "Input"):
            raise InputError(
                f"{node} is fed by {sources} and feeds {targets}. "
                "Only a feed-forward chain runs on the engine, with no loops or branches."
            )
        order.append(nodes[targets[0]])
    return order
