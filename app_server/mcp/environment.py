"""What a server is given of the user's environment: only what its settings name. Pure."""

import re
from collections.abc import Mapping

from app_server.config.mcp import McpLaunch
from app_server.mcp.errors import McpError
from app_server.processes.environment import CORE

# What a server needs in order to open a window, or the user's browser.
DESKTOP = {
    "BROWSER",
    "DBUS_SESSION_BUS_ADDRESS",
    "DESKTOP_SESSION",
    "DISPLAY",
    "KDE_SESSION_VERSION",
    "VSCODE_IPC_HOOK_CLI",  # For the `BROWSER` of a remote window.
    "WAYLAND_DISPLAY",
    "WSL_DISTRO_NAME",
    "WSL_INTEROP",
    "XAUTHORITY",
    "XDG_CONFIG_DIRS",
    "XDG_CURRENT_DESKTOP",
    "XDG_DATA_DIRS",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_TYPE",
}
INHERITED = CORE | {
    *DESKTOP,
    "TERM",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "__CF_USER_TEXT_ENCODING",
}
_HEADER_VALUE = re.compile(r"[\t -~]*")
_USER_IN_URL = re.compile(r"\w+://[^/?#]*@")


def program_environment(launch: McpLaunch, variables: Mapping[str, str]) -> dict[str, str]:
    named = {each if isinstance(each, str) else each.name for each in launch.env_vars}
    return {name: variables[name] for name in (INHERITED | named) & set(variables)} | launch.env


def request_headers(launch: McpLaunch, variables: Mapping[str, str]) -> dict[str, str]:
    headers = {name.lower(): value.strip() for name, value in launch.http_headers.items()}
    for name, variable in launch.env_http_headers.items():
        if value := variables.get(variable, "").strip():
            headers[name.lower()] = value
    if variable := launch.bearer_token_env_var or "":
        if not (token := variables.get(variable, "").strip()):
            raise McpError(f"needs a token in the environment variable {variable}, which is unset")
        headers["authorization"] = f"Bearer {token}"
    for name, value in headers.items():
        # The HTTP client's own complaint would quote the value.
        if not _HEADER_VALUE.fullmatch(value):
            raise McpError(f"has a value for `{name}` with characters that no header can hold")
    return headers


def sends_token(launch: McpLaunch) -> bool:
    """Whether the settings supply credentials of their own, so that OAuth has no part."""
    names = map(str.lower, [*launch.http_headers, *launch.env_http_headers])
    in_url = _USER_IN_URL.match(launch.url or "")
    return bool(launch.bearer_token_env_var or in_url) or "authorization" in names
