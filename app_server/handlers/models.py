"""`model/list`. Some clients cannot start without a model, so the configured one is in it."""

import logging
from typing import Any

from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.handlers.request import Request, Route
from app_server.model.catalog import Catalog
from app_server.model.dialects import NO_EFFORT
from app_server.model.events import ModelError
from app_server.model.listing import Listed
from app_server.model.providers import chosen_provider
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
    provider = chosen_provider(config, request.server.home, params.model_provider)
    catalog = request.server.models.catalog(provider)
    try:
        listing = await catalog.listing()
    except ModelError as error:
        log.info("No list of models: %s", error.message)
        listing = catalog.assumed_listing()
    named = request.server.models.configured_model(config, provider)
    described = describe_models(catalog, config, listing, named)
    models = [model for model in described if params.include_hidden or not model.hidden]
    cursor = params.cursor or "0"
    if not (cursor.isdecimal() and len(cursor) < 10):
        raise RpcError(f"invalid cursor: {cursor}")
    end = int(cursor) + (params.limit or len(models))
    more = str(end) if end < len(models) else None
    return ModelListResponse(data=models[int(cursor) : end], next_cursor=more)


def describe_models(
    catalog: Catalog, config: Config, listing: list[Listed], named: str | None
) -> list[Model]:
    """The default comes first: the one that is `named`, or else the provider's usual one."""
    entries = {entry.name: entry for entry in listing}
    if default := named or catalog.default_model(listing):
        first = next((x for x in listing if x.is_named(default)), Listed(default, default))
        entries = {default: first} | {k: v for k, v in entries.items() if not v.is_named(default)}
    return [
        _model(catalog, config, entry, name, is_default=name == default)
        for name, entry in entries.items()
    ]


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
        default_reasoning_effort=dialect.effort(None) or NO_EFFORT,
        supported_reasoning_efforts=[
            ReasoningEffortOption(reasoning_effort=effort, description=_EFFORTS[effort])
            for effort in dialect.efforts
            if dialect.takes_effort
        ],
        input_modalities=["text", "image"] if dialect.images else ["text"],
    )


ROUTES: list[Route[Any]] = [
    Route("model/list", ModelListParams, model_list),
]
