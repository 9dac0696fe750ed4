"""`model/list`. The list is never empty, because some clients cannot start without a model."""

import logging
from typing import Any

from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.handlers.request import Request, Route
from app_server.model.catalog import Catalog
from app_server.model.discovery import Listed
from app_server.model.events import ModelError
from app_server.model.providers import find_provider
from protocol.errors import RpcError
from protocol.models import Model, ModelListParams, ModelListResponse, ReasoningEffortOption

log = logging.getLogger(__name__)

_EFFORTS = {
    "none": "Answers without reasoning",
    "minimal": "Reasons very briefly",
    "low": "Quick, with a little reasoning",
    "medium": "Suits most tasks",
    "high": "Slower, for hard problems",
    "xhigh": "Slower still, for the hardest problems",
    "max": "Reasons as long as the model can",
}


async def model_list(request: Request, params: ModelListParams) -> ModelListResponse:
    config = load_config(request.server, None)
    provider = find_provider(config, params.model_provider)
    catalog = request.server.models.catalog(provider)
    try:
        listing = await catalog.listing()
    except ModelError as error:
        log.info("No list of models: %s", error.message)
        listing = catalog.assumed_listing()
    configured = params.model_provider in (None, config.model_provider or "openai")
    named = config.model if configured and not provider.local else None
    default = named or catalog.default_model(listing)
    first = next((entry for entry in listing if entry.is_named(default)), Listed(default, default))
    others = {entry.name: entry for entry in listing if not entry.is_named(default)}
    models = [_model(catalog, config, first, default, is_default=True)] + [
        _model(catalog, config, entry, name, is_default=False)
        for name, entry in others.items()
        if params.include_hidden or not entry.hidden
    ]
    cursor = params.cursor or "0"
    if not (cursor.isdecimal() and len(cursor) < 10):
        raise RpcError(f"invalid cursor: {cursor}")
    end = int(cursor) + (params.limit or len(models))
    more = str(end) if end < len(models) else None
    return ModelListResponse(data=models[int(cursor) : end], next_cursor=more)


def _model(
    catalog: Catalog, config: Config, listed: Listed, name: str, *, is_default: bool
) -> Model:
    dialect = catalog.dialect(config, name, listed)
    return Model(
        id=name,
        model=name,
        display_name=listed.title,
        description=listed.description or f"On {catalog.provider.name}",
        hidden=listed.hidden and not is_default,
        is_default=is_default,
        default_reasoning_effort="medium",
        supported_reasoning_efforts=[
            ReasoningEffortOption(reasoning_effort=effort, description=_EFFORTS[effort])
            for effort in dialect.efforts
        ],
        input_modalities=["text", "image"] if dialect.images else ["text"],
    )


ROUTES: list[Route[Any]] = [
    Route("model/list", ModelListParams, model_list),
]
