"""`config/*`: the settings in force, where each comes from, and edits to our own file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar

import anyio

from app_server.config.keys import join_key, look_up, split_key
from app_server.config.layers import ConfigError, Layer, flatten, origin
from app_server.config.load import LoadedConfig, config_paths, load_layers
from app_server.config.masking import mask
from app_server.config.trust import home_project, project_trust
from app_server.handlers.request import Request, Route
from app_server.scope import ServerScope
from app_server.text import decode
from protocol import config as wire
from protocol.errors import INVALID_PARAMS, RpcError

Result = TypeVar("Result", bound=wire.ConfigWriteResult)

# Clients read these without checking that they are there, so they are null when unset.
ALWAYS_PRESENT = (
    "model",
    "model_provider",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_context_window",
    "approval_policy",
    "approvals_reviewer",
    "sandbox_mode",
    "sandbox_workspace_write",
    "service_tier",
    "web_search",
)


async def config_read(request: Request, params: wire.ConfigReadParams) -> wire.ConfigReadResponse:
    cwd = None if params.cwd is None else folder_of(params.cwd)
    loaded = load_layers(request.server, cwd)
    values = flatten(loaded.layers)
    shown: dict[str, Any] = dict.fromkeys(ALWAYS_PRESENT) | mask(values)
    if isinstance(look_up(shown, ["tools", "web_search"]), bool):
        shown["tools"]["web_search"] = None  # Clients know it only as a table.
    return wire.ConfigReadResponse(
        config=shown,
        origins={
            join_key(key): _metadata(layer)
            for key in _leaves(values)
            if (layer := origin(loaded.layers, key))
        },
        layers=_layers(loaded) if params.include_layers else None,
        treadle=_project_status(loaded, cwd) if cwd and request.client.extensions else None,
    )


async def config_value_write(
    request: Request, params: wire.ConfigValueWriteParams
) -> wire.ConfigValueWriteResponse:
    return await _write(request.server, params, [params], wire.ConfigValueWriteResponse)


async def config_batch_write(
    request: Request, params: wire.ConfigBatchWriteParams
) -> wire.ConfigBatchWriteResponse:
    return await _write(request.server, params, params.edits, wire.ConfigBatchWriteResponse)


async def config_requirements_read(
    request: Request, params: wire.ConfigRequirementsReadParams
) -> wire.ConfigRequirementsReadResponse:
    required = load_layers(request.server, None).config.requirements
    if required is None or not required.model_fields_set:
        return wire.ConfigRequirementsReadResponse()
    fields = wire.ConfigRequirements.model_fields.keys() & required.model_fields_set
    shown = {name: getattr(required, name) for name in fields}
    if (modes := required.allowed_sandbox_modes) is not None:
        shown["allowed_sandbox_modes"] = [mode for mode in modes if mode != "external-sandbox"]
    if (searches := required.allowed_web_search_modes) is not None:
        shown["allowed_web_search_modes"] = list(dict.fromkeys([*searches, "disabled"]))
    shown["feature_requirements"] = required.features or None
    if required.network_proxy.model_fields_set:
        shown["network"] = required.network_proxy.model_dump(exclude_unset=True)
    return wire.ConfigRequirementsReadResponse(requirements=wire.ConfigRequirements(**shown))


def config_warning(error: ConfigError) -> wire.ConfigWarningNotification:
    place = wire.TextPosition(line=error.line, column=1) if error.line else None
    return wire.ConfigWarningNotification(
        summary="The config cannot be used until this is fixed.",
        details=error.message,
        path=str(error.path) if error.path else None,
        range=wire.TextRange(start=place, end=place) if place else None,
    )


def folder_of(cwd: str) -> Path:
    """A client's `cwd`, which may be relative to the server's own."""
    if "\0" in cwd:
        raise RpcError("Invalid params: a path cannot hold a NUL", INVALID_PARAMS)
    return Path(os.path.abspath(cwd))


async def _write(
    server: ServerScope,
    target: wire.ConfigWriteTarget,
    edits: Sequence[wire.ConfigEdit],
    result: type[Result],
) -> Result:
    from app_server.config.write import apply_edit, edit_config, write_error

    # A client that names the shared file means "the user's config". The reply says where it went.
    paths = config_paths(server.home)
    if target.file_path and folder_of(target.file_path).resolve() not in map(Path.resolve, paths):
        raise write_error("configLayerReadonly", f"Only {paths[1]} can be written.")
    edit = partial(reduce, apply_edit, edits)
    loaded = await anyio.to_thread.run_sync(edit_config, server, edit, target.expected_version)
    overridden = next(filter(None, (_overridden(loaded, each) for each in edits)), None)
    return result(
        status="okOverridden" if overridden else "ok",
        version=loaded.own.version,
        file_path=str(paths[1]),
        overridden_metadata=overridden,
    )


def _overridden(loaded: LoadedConfig, edit: wire.ConfigEdit) -> wire.OverriddenMetadata | None:
    """Whether another layer beats what was written, or still sets what was removed."""
    key, layers = split_key(edit.key_path), loaded.layers
    for leaf in _leaves(edit.value, key) if edit.value is not None else [key]:
        layer, effective = origin(layers, leaf), look_up(flatten(layers), leaf)
        beaten = edit.value is None or (layer and layer.kind not in ("system", "user"))
        if layer and beaten and effective != look_up(loaded.own.values, leaf):
            return wire.OverriddenMetadata(
                message=f"`{join_key(leaf)}` is set by {layer.path or '-c'}",
                overriding_layer=_metadata(layer),
                effective_value=look_up(mask(flatten(layers)), key),
            )
    return None


def _leaves(value: Any, key: Sequence[str] = ()) -> Iterator[list[str]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, [*key, name])
    else:
        yield list(key)


def _metadata(layer: Layer) -> wire.ConfigLayerMetadata:
    source: wire.ConfigLayerSource
    if layer.path is None:
        source = wire.FlagsSource()
    elif layer.kind in ("system", "required"):
        source = wire.SystemSource(file=str(layer.path))
    elif layer.kind == "managed":
        source = wire.ManagedSource(file=str(layer.path))
    elif layer.kind == "project":
        source = wire.ProjectSource(dot_codex_folder=str(layer.path.parent))
    else:
        source = wire.UserSource(file=str(layer.path), profile=layer.profile)
    return wire.ConfigLayerMetadata(name=source, version=layer.version)


def _layers(loaded: LoadedConfig) -> list[wire.ConfigLayer]:
    active = [
        wire.ConfigLayer(
            name=_metadata(layer).name, version=layer.version, config=mask(layer.values)
        )
        for layer in reversed(loaded.layers)
    ]
    return active + [
        wire.ConfigLayer(
            name=wire.ProjectSource(dot_codex_folder=str(content.folder / ".codex")),
            version=content.digest or "",
            config={},
            disabled_reason=content.how_to_accept,
        )
        for content in loaded.contents
        if not content.accepted
    ]


def _project_status(loaded: LoadedConfig, cwd: Path) -> wire.ProjectStatus:
    pending = [
        wire.PendingContent(
            folder=str(content.folder),
            digest=content.digest,
            files=[
                wire.ProjectFile(path=str(path), text=decode(data))
                for path, data in content.files.items()
            ],
        )
        for content in loaded.contents
        if content.digest and not content.accepted
    ]
    root = str(home_project(loaded.config, cwd))
    return wire.ProjectStatus(root=root, trust=project_trust(loaded.config, cwd), pending=pending)


ROUTES: list[Route[Any]] = [
    Route("config/read", wire.ConfigReadParams, config_read),
    Route("config/value/write", wire.ConfigValueWriteParams, config_value_write),
    Route("config/batchWrite", wire.ConfigBatchWriteParams, config_batch_write),
    Route("configRequirements/read", wire.ConfigRequirementsReadParams, config_requirements_read),
]
