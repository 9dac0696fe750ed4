"""The server's way to models: choosing one, and opening an endpoint to it."""

from contextlib import suppress

from app_server.config.schema import Config
from app_server.model.authorization import Authorizer
from app_server.model.catalog import OPENAI_MODELS, Catalog
from app_server.model.connection import Connection
from app_server.model.discovery import Listed
from app_server.model.embedded.server import EmbeddedServer
from app_server.model.embedded.weights import model_name, require_extra
from app_server.model.endpoint import Endpoint
from app_server.model.events import ModelError
from app_server.model.faults import NO_SUCH_ROUTE, Fault
from app_server.model.network import Network
from app_server.model.providers import Provider, find_provider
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
        authorizer = Authorizer(provider, self._home, self._keepers, self._embedded)
        catalog = Catalog(Connection(provider, authorizer, self._network), self._home)
        self._catalogs = [*self._catalogs, catalog][-MOST_CATALOGS:]
        return catalog

    async def choose_model(
        self, config: Config, provider: str | None, model: str | None
    ) -> tuple[str, str]:
        """The provider's name and the model's. The provider is asked only if no model is named."""
        found = find_provider(config, provider)
        if found.local:
            return found.id, model_name(found.local.model)
        # With `--oss`, config's model is usually another provider's. It counts only if listed here.
        borrowed = found.kind is not None and found.id != (config.model_provider or "openai")
        if named := model or (None if borrowed else config.model):
            return found.id, named
        catalog = self.catalog(found)
        if found.uses_openai_account and not catalog.plan():
            return found.id, OPENAI_MODELS[0]
        listing: list[Listed] = []
        with suppress(ModelError):
            listing = await catalog.listing()
        if config.model and any(entry.is_named(config.model) for entry in listing):
            return found.id, config.model
        return found.id, catalog.default_model(listing)

    async def open_endpoint(
        self, config: Config, provider: str | None, model: str | None
    ) -> Endpoint:
        """May wait while a local server loads the model. A missing key fails only a request."""
        provider, model = await self.choose_model(config, provider, model)
        catalog = self.catalog(find_provider(config, provider))
        await catalog.study(model)
        dialect = catalog.dialect(config, model)
        return Endpoint(Target(provider, model, dialect, config.model_verbosity), catalog)

    async def check_provider(self, config: Config) -> str:
        """A line about the configured provider, if it answers. Runs no model."""
        provider = find_provider(config, None)
        if provider.local:
            require_extra()
            return f"{model_name(provider.local.model)}, embedded, started on first use"
        catalog = self.catalog(provider)
        try:
            listing = await catalog.listing()
        except Fault as fault:
            if fault.status not in NO_SUCH_ROUTE:
                raise
            advice = "If turns fail, check `base_url`"
            return f"{provider.name} answers, but has no list of models. {advice}"
        model = config.model or catalog.default_model(listing)
        listed = any(entry.is_named(model) for entry in listing)
        return f"{provider.name} answers, and {'lists' if listed else 'does not list'} {model}"
