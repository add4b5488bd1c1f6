"""Checks on what a .loom or NIR file says of its classifier, since other programs may have written it."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from spikeloom.core.checkpoint import Checkpoint
from spikeloom.data.scaling import Scaling
from spikeloom.tasks.classifying import design


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Scaling(_Strict):
    offset: list[float]
    gain: list[float]


class _Neuron(_Strict):
    threshold: int
    decay: float


class Facts(_Strict):
    shape: Annotated[list[PositiveInt], Field(min_length=1, max_length=3)]
    classes: list[int] | list[str]
    scaling: _Scaling = _Scaling(offset=[0], gain=[1])
    columns: list[str] | None = None
    plain_background: bool = False
    neurons: list[_Neuron] = []
    learned: NonNegativeInt = 0
    rate: float = 1

    @model_validator(mode="after")
    def _agrees_with_the_shape(self) -> Self:
        if not Scaling.from_json(self.scaling.model_dump()).covers(self.shape):
            raise ValueError("the scaling is for another shape")
        if len(self.shape) == 2 or (self.plain_background and len(self.shape) == 1):
            raise ValueError("a picture's shape has a height, a width and channels")
        return self


def check_network(saved: Checkpoint) -> None:
    """A ValueError unless the tensors are those that the settings and the facts describe."""
    Facts.model_validate(saved.facts)
    shapes = design.network_of(design.saved_settings(saved), saved.facts).tensor_shapes
    if {name: tensor.shape for name, tensor in saved.tensors.items()} != shapes:
        raise ValueError("the tensors are not those of the network")
