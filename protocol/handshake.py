"""`initialize`, the first request on a connection."""

from protocol.base import Omittable, Wire


class ClientInfo(Wire):
    name: str
    version: str
    title: str | None = None


class Extensions(Wire):
    """Treadle's extensions for editors."""

    agents: bool = False
    asides: bool = False
    buffers: bool = False
    goals: bool = False
    grants: bool = False
    hooks: bool = False
    review: bool = False
    saves: bool = False
    undo: bool = False
    providers: bool = False
    cost: bool = False
    worktrees: bool = False


class InitializeCapabilities(Wire):
    experimental_api: bool = False
    opt_out_notification_methods: list[str] | None = None
    treadle: Omittable[Extensions] = None


class InitializeParams(Wire):
    client_info: ClientInfo
    capabilities: InitializeCapabilities | None = None


class InitializeResponse(Wire):
    user_agent: str
    codex_home: str
    platform_family: str
    platform_os: str
    treadle: Omittable[Extensions] = None
