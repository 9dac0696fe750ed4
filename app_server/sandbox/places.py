"""The places that a sandbox treats specially, as data."""

from typing import NamedTuple

# At the top of a writable root. What they hold runs later, outside any sandbox, or steers an agent.
PROTECTED_NAMES = (".git", ".codex", ".agents", ".claude", ".mcp.json", ".vscode")
# In a git folder, what belongs to its main checkout and not to the linked worktrees.
CHECKOUT_STATE = ("HEAD", "index", "modules", "refs/stash", "logs/refs/stash")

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
# What programs need in order to run: all that a profile's `:minimal` lets a command read.
SYSTEM = (
    *("/bin", "/sbin", "/usr", "/etc", "/lib", "/lib32", "/lib64", "/dev", "/proc", "/nix"),
    *("/run/current-system", "/System", "/Library", "/private/etc", "/private/var/db"),
)


class Cache(NamedTuple):
    """A folder that a toolchain must be able to write."""

    variable: str  # It names the folder, and so can also send the tool to another.
    default: str = ""  # If the variable is not set.
    shared: tuple[str, ...] = ()  # Settings inside it, which a private stand-in needs as well.
    base: str = "HOME"  # The variable that names the folder that `default` is in.
    part: str = ""  # The only folder inside it that is a cache, if the rest is the user's work.
    always_named: bool = False  # Whether the tool must be told even of its usual folder.


CACHES = (
    Cache("XDG_CACHE_HOME", ".cache"),
    Cache("npm_config_cache", ".npm"),
    Cache("UV_TOOL_DIR", "uv/tools", base="XDG_DATA_HOME"),  # Even `uvx` takes a lock there.
    Cache("PNPM_HOME", "pnpm", base="XDG_DATA_HOME"),
    # Unless it is told, pnpm passes over a store from which it cannot make hard links.
    Cache("pnpm_config_store_dir", "store", base="PNPM_HOME", always_named=True),
    Cache("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    Cache("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    Cache("GOPATH", "go", part="pkg"),
    Cache("CARGO_HOME", ".cargo", ("config.toml", "config", "credentials.toml")),
    Cache("GRADLE_USER_HOME", ".gradle", ("gradle.properties", "init.gradle", "init.d")),
    Cache("maven.repo.local", ".m2/repository"),  # A Java property, which goes in MAVEN_OPTS.
    # These lie inside one of the above, unless the user has moved them.
    *map(Cache, ("UV_CACHE_DIR", "PIP_CACHE_DIR", "PRE_COMMIT_HOME", "GOCACHE", "GOMODCACHE")),
    *map(Cache, ("NPM_CONFIG_CACHE", "npm_config_store_dir")),
)
