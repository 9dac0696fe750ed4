"""The variables of a command that the agent, a client or a language server runs."""

import os
from collections.abc import Mapping

from app_server.config.schema import Config
from app_server.processes.environment import LoginEnvironment, filter_environment


async def command_environment(
    login: LoginEnvironment, config: Config, defaults: Mapping[str, str] | None = None
) -> dict[str, str]:
    """`defaults` replace what is inherited, and yield to `shell_environment_policy.set`."""
    inherited: Mapping[str, str] = os.environ
    if config.allow_login_shell:
        inherited = await login.variables()
    kept = filter_environment(inherited, config.shell_environment_policy, _key_names(config))
    return (
        kept
        | dict(defaults or {})
        | {name: kept[name] for name in config.shell_environment_policy.set if name in kept}
    )


def path_so_far(login: LoginEnvironment, config: Config) -> str:
    """A command's PATH, as far as it is known without waiting for the login shell."""
    inherited = login.so_far if config.allow_login_shell else os.environ
    return config.shell_environment_policy.set.get("PATH", inherited.get("PATH", ""))


def _key_names(config: Config) -> set[str | None]:
    """The variables that config says hold credentials, whatever they are called."""
    names: set[str | None] = {*config.key_variables()}
    for server in config.mcp_servers.values():
        names |= {server.bearer_token_env_var, *server.env_http_headers.values()}
    return names
