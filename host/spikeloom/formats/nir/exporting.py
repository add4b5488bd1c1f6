"""A trained network as a NIR graph."""

import io
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from spikeloom.core.checkpoint import Checkpoint, to_json
from spikeloom.core.extras import need
from spikeloom.core.files import write_atomically
from spikeloom.formats.nir.chain import FORMAT, USUAL_STEP_SECONDS
from spikeloom.formats.nir.linear import to_nir_order
from spikeloom.rules.spike_bp import Network, Neuron
from spikeloom_overlay.isa import ONE


def write_nir(path: Path, saved: Checkpoint, network: Network) -> None:
    content = io.BytesIO()
    need("nir", extra="nir").write(content, to_graph(saved, network))
    write_atomically(path, content.getvalue())


def to_graph(saved: Checkpoint, network: Network) -> Any:
    """What NIR cannot say, such as negative spikes, goes in the metadata, where an import finds it again."""
    nir = need("nir", extra="nir")
    nodes: dict[str, Any] = {}
    shapes = [np.array((c, h, w)) for h, w, c in network.shapes]
    is_flat = not network.layers[0].kernel
    nodes["input"] = nir.Input(shapes[0].prod(keepdims=True) if is_flat else shapes[0])
    for n, layer in enumerate([*network.layers, None]):
        name = f"hidden{n + 1}" if layer else "output"
        weights, bias = (saved.tensors[f"{name}.{part}"].astype("f4") / ONE for part in ("weights", "leaks"))
        if layer and layer.kernel:
            size = shapes[n][1:]
            geometry = {"stride": layer.stride, "padding": layer.padding, "dilation": 1, "groups": 1}
            node = nir.Conv2d(tuple(size), weights.transpose(3, 2, 0, 1), bias=-bias, **geometry)
        else:
            if not is_flat:
                nodes[f"{name}_flatten"] = nir.Flatten({"input": shapes[n]}, start_dim=0)
            node = nir.Affine(to_nir_order(weights, network.shapes[n]).T, -bias)
        nodes[f"{name}_weights"], is_flat = node, not (layer and layer.kernel)
        if layer:
            nodes[name] = _neurons(nir, layer.neuron, node.output_type["output"])
    nodes["output"] = nir.Output(np.array([network.classes]))
    own = {"format": FORMAT, "task": saved.task, "settings": saved.settings, "facts": saved.facts}
    metadata = {"dt": USUAL_STEP_SECONDS, "time_steps": network.steps, "spikeloom": to_json(own)}
    return nir.NIRGraph(nodes, list(pairwise(nodes)), metadata=metadata)


def _neurons(nir: Any, neuron: Neuron, shape: np.ndarray) -> Any:
    def each(value: float) -> np.ndarray:
        return np.full(shape, value, np.float32)

    threshold = each((neuron.threshold - 0.5) / ONE)  # the engine fires at its threshold, and NIR above it
    if neuron.decay == 1:
        return nir.IF(r=each(1), v_threshold=threshold, v_reset=each(0))
    r = 1 / (1 - neuron.decay)
    return nir.LIF(
        each(r * USUAL_STEP_SECONDS), each(r), v_leak=each(0), v_threshold=threshold, v_reset=each(0)
    )
