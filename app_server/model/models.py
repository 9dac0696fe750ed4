"""The server's way to models: choosing one, and opening an endpoint to it."""

from app_server.config.schema import Config
from app_server.model.authorization import Authorizer
from app_server.model.catalog import OPENAI_MODELS, Catalog
from app_server.model.connection import Connection
from app_server.model.dialects import is_hosted
from app_server.model.embedded.server import EmbeddedServer
from app_server.model.embedded.weights import model_name, require_extra
from app_server.model.endpoint import Endpoint
from app_server.model.events import ModelError
from app_server.model.faults import NO_SUCH_ROUTE, Fault
from app_server.model.network import Network
from app_server.model.providers import (
    OPENAI_ID,
    OPENAI_URL,
    Provider,
    chosen_provider,
    find_provider,
)
from app_server.model.wires.base import Target
from app_server.processes.keepers import Keepers
from app_server.scope import ServerScope

MOST_CATALOGS = 32


class Models:
    def __init__(self, server: ServerScope, keepers: Keepers) -> None:
        self._home = server.home
        self._keepers = keepers
        self._network = Network(server)
        self._embedded = EmbeddedServer(server, keepers)
        self._catalogs: list[Catalog] = []

    def catalog(self, provider: Provider) -> Catalog:
        """Threads may configure one name differently, so the whole of `provider` is compared."""
        for catalog in self._catalogs:
            if catalog.provider == provider:
                return catalog
        catalog = self.new_catalog(provider)
        self._catalogs = [*self._catalogs, catalog][-MOST_CATALOGS:]
        return catalog

    def new_catalog(self, provider: Provider) -> Catalog:
        """One that is not remembered."""
        authorizer = Authorizer(provider, self._home, self._keepers, self._embedded)
        return Catalog(Connection(provider, authorizer, self._network), self._home)

    def configured_model(self, config: Config, provider: Provider) -> str | None:
        """Config's `model`, unless that is meant for another provider."""
        model = config.model
        if not model or provider.local:
            return None
        if is_hosted(model) and provider.uses_openai_account:
            return model
        meant_for = config.model_provider
        if meant_for is None:
            meant_for = OPENAI_ID if is_hosted(model) else chosen_provider(config, self._home).id
        names = (provider.id, "oss") if provider.id == config.oss_provider else (provider.id,)
        return model if meant_for in names else None

    async def choose_model(
        self, config: Config, provider: str | None, model: str | None
    ) -> tuple[str, str]:
        """The provider's name and the model's. The provider is asked only if no model is named."""
        found = chosen_provider(config, self._home, provider)
        # A client may name one of the user's own providers, and leave the model to config.
        model = model or (None if found.built_in else config.model)
        if found.local or not model:
            model = await self.usual_model(config, found)
        return found.id, model

    async def usual_model(self, config: Config, provider: Provider) -> str:
        """Config's, or else one that the provider is known to have. No name is ever made up."""
        if named := self.configured_model(config, provider):
            return named
        catalog = self.catalog(provider)
        if provider.base_url == OPENAI_URL and not catalog.plan():
            return OPENAI_MODELS[0]
        try:
            listing, cause = await catalog.listing(), f"{provider.name} lists no usable model."
        except ModelError as error:
            listing, cause = catalog.assumed_listing(), error.message
        if config.model and any(entry.is_named(config.model) for entry in listing):
            return config.model
        if default := catalog.default_model(listing):
            return default
        advice = "Set `model` in config.toml if the provider cannot say which models it has."
        raise ModelError(f"{cause}\n{advice}", "modelNotFound")

    async def open_endpoint(
        self, config: Config, provider: str | None, model: str | None
    ) -> Endpoint:
        """May wait while a local server loads the model. A missing key fails only a request."""
        provider, model = await self.choose_model(config, provider, model)
        catalog = self.catalog(find_provider(config, provider))
        await catalog.study(model)
        wire, dialect = catalog.provider.settings.wire_api, catalog.dialect(config, model)
        target = Target(provider, model, dialect, wire, config.model_verbosity)
        return Endpoint(target, catalog, catalog.knows_window(config, model))

    async def check_provider(self, config: Config) -> str:
        """A line about the configured provider, if it answers. Runs no model."""
        provider = chosen_provider(config, self._home)
        if provider.local:
            require_extra()
            return f"{model_name(provider.local.model)}, embedded, started on first use"
        model = await self.usual_model(config, provider)
        try:
            listing = await self.catalog(provider).listing()
        except Fault as fault:
            if fault.status not in NO_SUCH_ROUTE:
                raise
            advice = "If turns fail, check `base_url`"
            return f"{provider.name} answers, but has no list of models. {advice}"
        listed = any(entry.is_named(model) for entry in listing)
        return f"{provider.name} answers, and {'lists' if listed else 'does not list'} {model}"
