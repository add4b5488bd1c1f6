"""A NIR graph as a chain of nodes, and what NIR's equations give in discrete time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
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
USUAL_STEP_SECONDS = 1e-4  # what snnTorch's exporter assumes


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
        tau = np.asarray(node.ir.tau, float)
        if _adds_its_input(node, self.dt):  # snnTorch's: it holds the decay within 0 to 1, as we do here
            return Dynamics(1 - (self.dt / tau).clip(0, 1), np.ones_like(r), np.zeros_like(r))
        share = self.dt / tau
        if not ((share >= 0) & (share <= 1 + 1e-6)).all():
            raise InputError(
                f"{node} has a time constant below the step of {self.dt:g} s. Give a smaller --dt."
            )
        return Dynamics(1 - np.minimum(share, 1), share * r, share * node.ir.v_leak)


def _adds_its_input(node: Node, dt: float) -> bool:
    """Whether r is tau / dt, so that a step adds the input unscaled. Both are infinite if nothing leaks."""
    return np.allclose(np.divide(node.ir.tau, dt), node.ir.r, rtol=1e-4) and not np.any(node.ir.v_leak)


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
    shape = _sample_shape(tuple(np.ravel(first.ir.input_type["input"]).tolist()), nodes)
    if len(shape) > 3 or not shape:
        raise InputError(f"{first} has the shape {shape}. Give it features, or channels, height and width.")
    dt = graph.metadata.get("dt") if dt is None else dt
    if dt is not None and not (isinstance(dt, Real) and 0 < float(dt) < math.inf):
        raise InputError(f"The step dt is a number of seconds above zero, not {dt}.")
    return Chain((1, *shape) if len(shape) == 2 else shape, nodes, graph.metadata, float(dt or _step(nodes)))


def _sample_shape(shape: tuple[int, ...], nodes: list[Node]) -> tuple[int, ...]:
    """Without the axes of batch and time, which are those that the first weights do not take."""
    first = next((node for node in nodes if node.kind not in ("Flatten", "Scale")), None)
    if first and first.kind in ("Affine", "Linear"):
        ends = (shape[start:] for start in range(len(shape)))
        shape = next((end for end in ends if math.prod(end) == np.shape(first.ir.weight)[-1]), shape)
        while len(shape) not in (1, 3) and shape[:1] == (1,):
            shape = shape[1:]
        return shape
    return shape[-3:]


def _step(nodes: list[Node]) -> float:
    """The step of a graph that does not state it, if its values show it."""
    leaky = [node for node in nodes if hasattr(node.ir, "tau")]
    is_scaled = any(np.any(node.ir.r != 1) for node in leaky)  # Norse's r is always 1, and so says nothing
    if is_scaled and all(_adds_its_input(node, USUAL_STEP_SECONDS) for node in leaky):
        return USUAL_STEP_SECONDS
    for node in leaky:
        if (tau := np.min(node.ir.tau)) < 1:  # from 1 up, it is counted in steps
            raise InputError(
                f"{node} has a time constant of {tau:g}, and the graph does not say how long a step is. "
                "Give the one that it was trained with as --dt SECONDS. Norse's default is 0.001."
            )
    return 1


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
