"""What this process knows of each provider's models, and the dialect that follows from it."""

from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

import anyio

from app_server.config.providers import DialectSettings
from app_server.config.schema import Config
from app_server.home import Home
from app_server.model import dialects
from app_server.model.connection import Connection
from app_server.model.credentials import Plan, openai_credential
from app_server.model.dialects import Changes, Dialect, is_hosted
from app_server.model.discovery import Findings, Listed, examine, list_models
from app_server.model.embedded.weights import model_name
from app_server.model.events import ModelError
from app_server.model.faults import Fault
from app_server.model.providers import Provider
from app_server.model.wires.table import WIRES

OPENAI_MODELS = ("gpt-6.2-sol", "gpt-5.6-luna", "gpt-5.5")  # The first is the default.
_OSS_MODELS = {"ollama": "gpt-oss:20b", "lmstudio": "openai/gpt-oss-20b"}


class Catalog:
    """For one provider, as it is configured."""

    def __init__(self, connection: Connection, home: Home) -> None:
        self.connection = connection
        self.provider = connection.provider
        self.wire = WIRES[self.provider.settings.wire_api]
        self._home = home
        self._findings: dict[str, Findings] = {}
        self._studied: set[str] = set()  # Models of which there is no need to ask again.
        self._refusals: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._asking = anyio.Lock()

    async def listing(self) -> list[Listed]:
        """Never starts the embedded model. Raises if the provider does not answer."""
        if local := self.provider.local:
            name = model_name(local.model)
            return [Listed(name, name, "Runs on this machine.")]
        listing = await list_models(self.connection)
        if self.provider.uses_openai_account and any(is_hosted(it.name) for it in listing):
            # An API key's list also has every speech, image and retired model.
            return [it if is_hosted(it.name) else it._replace(hidden=True) for it in listing]
        return listing

    def assumed_listing(self) -> list[Listed]:
        """For when the provider cannot be asked."""
        known = OPENAI_MODELS if self.provider.uses_openai_account else ()
        return [Listed(name, name) for name in known]

    def default_model(self, listing: list[Listed]) -> str:
        usual = _OSS_MODELS.get(self.provider.kind or "", OPENAI_MODELS[0])
        names = [listed.name for listed in listing if not listed.hidden]
        preferred = [name for name in (usual, *OPENAI_MODELS) if name in names]
        return (preferred or names or [usual])[0]

    async def study(self, model: str) -> None:
        """Learn what the server can tell of `model`. If it does not answer, a request says why."""
        if model in self._studied or (is_hosted(model) and not self.provider.kind):
            return
        async with self._asking:
            if model in self._studied:
                return
            try:
                listing = await list_models(self.connection)
            except Fault as fault:
                down = fault.transient and not fault.in_stream
                if down or fault.status == 401 or model in self._findings:
                    return
                listing = []  # It has no list, or is too slow with it to be worth asking again.
            except ModelError:
                return
            self._findings[model] = found = await examine(self.connection, model, listing)
            if found.kind is None:  # A local server's window changes when it loads a model anew.
                self._studied.add(model)

    def narrow(self, model: str, changes: Changes) -> None:
        """Remember that the provider refused a form."""
        self._refusals[model].update(changes)

    def dialect(self, config: Config, model: str, listed: Listed | None = None) -> Dialect:
        provider, found = self.provider, self._findings.get(model)
        layers = [dialects.SERVERS[provider.kind]] if provider.kind else []
        layers.append(found.changes if found else (listed and listed.facts) or {})
        if provider.local:
            layers.append(dialects.EMBEDDED)
        layers.append(self.wire.limits)
        if self.plan():
            layers.append(dialects.CHATGPT_PLAN)
        layers += _configured(config, provider, model)
        # Config cannot widen a window that the server has fixed, nor bring back what it refuses.
        if found and "window" in found.changes and found.kind:
            wanted = dialects.dialect_for(model, layers).window
            layers.append({"window": min(wanted, found.changes["window"])})
        return dialects.dialect_for(model, [*layers, self._refusals.get(model, {})])

    def plan(self) -> bool:
        if not self.provider.uses_openai_account:
            return False
        return isinstance(openai_credential(self._home, self.provider.base_url), Plan)


def _configured(config: Config, provider: Provider, model: str) -> list[Changes]:
    sections: list[DialectSettings | None] = [provider.settings.dialect]
    sections += [it for name, it in config.model_dialects.items() if fnmatchcase(model, name)]
    layers: list[Changes] = [{k: v for k, v in it if v is not None} for it in sections if it]
    window = config.model_context_window
    return [{"window": window}, *layers] if window else layers
