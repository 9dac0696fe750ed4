"""Keeps credentials out of `config/read`, since clients log what they receive."""

from itertools import pairwise

from app_server.config.keys import Table, look_up

MASK = "(hidden)"
SECTIONS = frozenset({"model_providers", "mcp_servers"})
SECRET_KEYS = frozenset(
    {"experimental_bearer_token", "bearer_token", "http_headers", "query_params", "env"}
)


def mask(values: Table, above: tuple[str, ...] = ()) -> Table:
    masked: Table = {}
    for key, value in values.items():
        path = (*above, key)
        if isinstance(value, dict):
            masked[key] = mask(value, path)
        else:
            masked[key] = MASK if _is_secret(path) else value
    return masked


def _is_secret(path: tuple[str, ...]) -> bool:
    # Between the section and the secret's key comes the name of a provider or server.
    named = zip(path, path[2:], strict=False)
    return (
        any(outer in SECTIONS and inner in SECRET_KEYS for outer, inner in named)
        # Commands inherit no secret-looking variable, so this is where one is given a token.
        or ("shell_environment_policy", "set") in pairwise(path)
        or path[-1] == "client_secret"
    )


def unmask(edited: Table, stored: object) -> Table:
    """A client that writes back what it read must not overwrite a credential with the mask."""
    restored: Table = {}
    for key, value in edited.items():
        if isinstance(value, dict):
            restored[key] = unmask(value, look_up(stored, [key]))
        elif value != MASK:
            restored[key] = value
        elif (original := look_up(stored, [key])) is not None:
            restored[key] = original
    return restored
