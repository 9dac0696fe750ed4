"""The places that a sandbox treats specially, as data."""

from typing import NamedTuple

# At the top of a writable root. What they hold runs later, outside any sandbox, or steers an agent.
PROTECTED_NAMES = (".git", ".codex", ".agents", ".claude", ".mcp.json", ".vscode")

_KEYS = """.ssh .gnupg .netrc .git-credentials .config/git/credentials .pypirc .pgpass .my.cnf
    .aws .azure .kube .oci .docker .vault-token .terraform.d/credentials.tfrc.json .config/gcloud
    .config/gh .config/glab-cli .config/doctl .config/rclone .config/sops"""
_KEYRINGS = """.local/share/keyrings .local/share/kwalletd .password-store .config/op .pki
    Library/Keychains"""
_AGENTS = """.codex .claude .claude.json .gemini .qwen .copilot .continue .aider.conf.yml
    .config/github-copilot .config/goose .config/opencode .local/share/opencode .config/Code
    .config/Cursor"""
_HISTORIES = """.bash_history .zsh_history .zhistory .histfile .zsh_sessions .python_history
    .node_repl_history .psql_history .mysql_history .sqlite_history .rediscli_history
    .local/share/fish .local/share/atuin"""
_BROWSERS = """.mozilla .thunderbird .config/mozilla .config/google-chrome .config/chromium
    .config/BraveSoftware .config/microsoft-edge .config/vivaldi .config/opera .var/app snap/firefox
    snap/chromium Library/Safari Library/Cookies"""
_MAC_APPLICATIONS = ("Google", "Firefox", "BraveSoftware", "Microsoft Edge", "Code", "Cursor")

# In the user's home. No command can read them.
HIDDEN = (
    *" ".join([_KEYS, _KEYRINGS, _AGENTS, _HISTORIES, _BROWSERS]).split(),
    *(f"Library/Application Support/{name}" for name in _MAC_APPLICATIONS),
)
# The parts of those that hold no secrets, and that the model is sent to read.
READABLE = (".claude/skills", ".codex/skills")


class Cache(NamedTuple):
    """A folder that a toolchain must be able to write."""

    variable: str  # It names the folder, and so can also send the tool to another.
    default: str = ""  # In the user's home, if the variable is not set.
    shared: tuple[str, ...] = ()  # Settings inside it, which a private stand-in needs as well.


CACHES = (
    Cache("XDG_CACHE_HOME", ".cache"),
    Cache("npm_config_cache", ".npm"),
    Cache("npm_config_store_dir", ".local/share/pnpm/store"),
    Cache("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    Cache("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    Cache("GOPATH", "go"),
    Cache("CARGO_HOME", ".cargo", ("config.toml", "config", "credentials.toml")),
    Cache("GRADLE_USER_HOME", ".gradle", ("gradle.properties", "init.gradle", "init.d")),
    Cache("maven.repo.local", ".m2/repository"),  # A Java property, which goes in MAVEN_OPTS.
    # These lie inside one of the above, unless the user has moved them.
    *map(Cache, ("UV_CACHE_DIR", "PIP_CACHE_DIR", "PRE_COMMIT_HOME", "GOCACHE", "GOMODCACHE")),
    Cache("NPM_CONFIG_CACHE"),
)
