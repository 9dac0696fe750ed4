"""Setting up model providers from an editor. No reply holds a key."""

from typing import Literal

from pydantic import Field

from protocol.base import Wire
from protocol.models import Model

WireApi = Literal["responses", "chat", "anthropic"]
# "ready" means that nothing is missing here. Only a check shows that the provider answers.
ProviderState = Literal["ready", "needsKey", "unusable"]
FaultKind = Literal["address", "unreachable", "key", "quota", "noApi", "other"]


class ProviderInfo(Wire):
    id: str
    name: str
    state: ProviderState
    problem: str | None = None  # Why it is unusable.
    is_default: bool
    built_in: bool
    base_url: str | None = None  # Without any password or query.
    wire_api: WireApi | None = None
    key_variable: str | None = None
    key_source: str | None = None  # Where the credential in use comes from, in words for the user.


class ProviderListParams(Wire):
    pass


class ProviderListResponse(Wire):
    data: list[ProviderInfo]


class ProviderFields(Wire):
    """Whatever is left out stays as it is."""

    base_url: str | None = None
    wire_api: WireApi | None = None
    api_key: str | None = Field(default=None, repr=False)


class ProviderCheckParams(ProviderFields):
    id: str | None = None


class ProviderFault(Wire):
    kind: FaultKind
    message: str


class ProviderCheckResponse(Wire):
    fault: ProviderFault | None = None
    base_url: str | None = None  # The address that answered, which may have gained or lost a part.
    wire_api: WireApi | None = None
    models: list[Model] = []


class ProviderSaveParams(ProviderFields):
    id: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    name: str | None = None
    make_default: bool = False
    model: str | None = None  # With `make_default`.


class ProviderSaveResponse(Wire):
    provider: ProviderInfo


class ThreadProviderSetParams(Wire):
    thread_id: str
    model_provider: str
    model: str | None = None


class ThreadProviderSetResponse(Wire):
    model_provider: str
    model: str
