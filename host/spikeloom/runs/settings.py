"""The settings that every run has."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from spikeloom.core.settings import ModelSettings


class NameOrPath:
    """Marks a setting that is one of some names or else a path, which is stored absolute."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._locate, handler(source))

    def _locate(self, value: Any) -> Any:
        if isinstance(value, str) and value.lower() in self.names:
            return value.lower()
        return str(Path(value).expanduser().resolve()) if isinstance(value, str | os.PathLike) else value


class Settings(ModelSettings):
    """Everything that decides what a run learns. The device and the meter do not."""

    init: Annotated[str | None, NameOrPath()] = Field(None, description="A trained network to learn on from.")
