"""Which language servers judge a file."""

import shutil
from collections.abc import Collection
from typing import Any, NamedTuple

from app_server.config.editor import LanguageServerConfig


class _Known(NamedTuple):
    name: str
    argv: list[str]
    extensions: list[str]


_PYTHON = [".py", ".pyi"]
_SCRIPTS = [".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"]
_C = [".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp"]
# Of each group, the first that is installed is used.
_WELL_KNOWN = [
    [_Known("ruff", ["ruff", "server"], _PYTHON)],
    [
        _Known("ty", ["ty", "server"], _PYTHON),
        _Known("pyright", ["pyright-langserver", "--stdio"], _PYTHON),
    ],
    [_Known("typescript", ["typescript-language-server", "--stdio"], _SCRIPTS)],
    [_Known("gopls", ["gopls"], [".go"])],
    [_Known("rust-analyzer", ["rust-analyzer"], [".rs"])],
    # Without the option, a file's headers are read from disk, whatever text the server is shown.
    [_Known("clangd", ["clangd", "--use-dirty-headers"], _C)],
]
WELL_KNOWN_EXTENSIONS = {extension for group in _WELL_KNOWN for extension in group[0].extensions}
_LANGUAGES = {
    "python": _PYTHON,
    "typescript": [".ts", ".mts", ".cts"],
    "typescriptreact": [".tsx"],
    "javascript": [".js", ".mjs", ".cjs"],
    "javascriptreact": [".jsx"],
    "rust": [".rs"],
    "c": [".h"],
    "cpp": [".cc", ".cxx", ".hh", ".hpp"],
    "csharp": [".cs"],
    "ruby": [".rb"],
    "kotlin": [".kt"],
    "haskell": [".hs"],
    "shellscript": [".sh", ".bash"],
    "yaml": [".yml"],
    "markdown": [".md"],
}


def language_id(extension: str) -> str:
    """Most languages go by their extension."""
    return next((name for name, own in _LANGUAGES.items() if extension in own), extension[1:])


def only_lints(server: LanguageServerConfig) -> bool:
    return server.command.rpartition("/")[2] == "ruff"


def options_of(server: LanguageServerConfig) -> dict[str, Any]:
    options = dict(server.initialization_options)
    if server.command.rpartition("/")[2] == "typescript-language-server":
        # While the project loads, a second process would answer as if each file stood alone.
        options["tsserver"] = {"useSyntaxServer": "never", **options.get("tsserver", {})}
    return options


def well_known(
    extensions: Collection[str], configured: dict[str, LanguageServerConfig], path: str
) -> dict[str, LanguageServerConfig]:
    """Those on `path` for these extensions. A configured one stands for its whole group."""
    found = {}
    commands = {server.command.rpartition("/")[2] for server in configured.values()}
    for group in _WELL_KNOWN:
        if any(known.name in configured or known.argv[0] in commands for known in group):
            continue
        for name, (command, *args), own in group:
            if any(extension in extensions for extension in own) and shutil.which(
                command, path=path
            ):
                found[name] = LanguageServerConfig(command=command, args=args, extensions=own)
                break
    return found
