"""The tables `[language_servers.NAME]`, `[diagnostics]` and `[checkpoints]`."""

from typing import Annotated, Any

from pydantic import Field, PositiveInt

from app_server.config.section import Section


class LanguageServerConfig(Section):
    command: str
    args: list[str] = Field(default_factory=list)
    extensions: list[Annotated[str, Field(pattern=r"^\.")]]
    initialization_options: dict[str, Any] = Field(default_factory=dict)
    enabled: bool = True


class DiagnosticsConfig(Section):
    # Whether a trusted project gets the well-known servers that are on PATH.
    discover: bool = True
    timeout_ms: PositiveInt = 5000


class CheckpointsConfig(Section):
    max_bytes: PositiveInt = 2 << 30
    max_file_bytes: Annotated[int, Field(gt=0, le=64 << 20)] = 8 << 20


class EditorKeys(Section):
    language_servers: dict[str, LanguageServerConfig] = Field(default_factory=dict)
    diagnostics: DiagnosticsConfig = Field(default_factory=DiagnosticsConfig)
    checkpoints: CheckpointsConfig = Field(default_factory=CheckpointsConfig)
