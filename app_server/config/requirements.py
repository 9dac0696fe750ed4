"""What an administrator's `requirements.toml` can say. No other source can loosen any of it.

A key that is neither declared here nor known to be harmless is refused, since it may restrict.
"""

import os
import re
import socket
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, model_validator

from app_server.config.layers import SYSTEM_FOLDER
from app_server.config.logins import LoginMethod
from app_server.config.mcp import McpServerSettings
from app_server.config.providers import ProviderSettings
from app_server.config.section import PathText, Section
from protocol.policy import ApprovalPolicy, ApprovalsReviewer, SandboxMode

RequiredMode = SandboxMode | Literal["external-sandbox"]
SearchMode = Literal["disabled", "cached", "indexed", "live"]
_Approval = Annotated[
    ApprovalPolicy, BeforeValidator(lambda name: "on-request" if name == "on-failure" else name)
]


class Required(Section):
    model_config = ConfigDict(extra="forbid")


class TextMatcher(Required):
    match: Literal["exact", "prefix", "regex"]
    value: str | None = None
    expression: re.Pattern[str] | None = None

    def accepts(self, text: str) -> bool:
        if self.match == "regex":
            return bool(self.expression and self.expression.fullmatch(text))
        if self.match == "prefix":
            return self.value is not None and text.startswith(self.value)
        return text == self.value


class CommandMatcher(Required):
    executable: str
    args: list[TextMatcher]

    def accepts(self, command: str | None, args: list[str]) -> bool:
        fits = command == self.executable and len(args) == len(self.args)
        return fits and all(map(TextMatcher.accepts, self.args, args))


class ServerIdentity(Required):
    command: str | CommandMatcher | None = None
    url: str | TextMatcher | None = None

    def accepts(self, server: McpServerSettings) -> bool:
        """A table with both a command and a URL could be reached by the one that is not listed."""
        if server.url is None and isinstance(self.command, CommandMatcher):
            return self.command.accepts(server.command, server.args)
        if server.command is None and server.url and isinstance(self.url, TextMatcher):
            return self.url.accepts(server.url)
        return (server.command, server.url) == (self.command, self.url)


class AllowedServer(Section):
    identity: ServerIdentity


class RuleWord(Required):
    token: str | None = None
    any_of: list[str] = []

    @model_validator(mode="after")
    def _names_a_word(self) -> "RuleWord":
        if bool(self.token) == bool(self.any_of):
            raise ValueError("each word of a pattern needs either `token` or `any_of`")
        return self


class RequiredRule(Required):
    pattern: list[RuleWord] = Field(min_length=1)
    decision: Literal["prompt", "prompt-user", "forbidden"]
    justification: str = ""
    canonical_matching: Any = None  # Our restricting rules always see through paths and wrappers.


class RequiredRules(Required):
    prefix_rules: list[RequiredRule] = []


class RequiredNetwork(Required):
    enabled: bool | None = None
    domains: dict[str, Literal["allow", "deny"]] = {}
    allowed_domains: list[str] = []
    denied_domains: list[str] = []
    review_domains: list[str] = []
    managed_allowed_domains_only: bool = False
    allow_local_binding: bool | None = None
    allow_upstream_proxy: bool = True

    @property
    def entries(self) -> list[tuple[str, str]]:
        allowed = [(host, "allow") for host in self.allowed_domains]
        return [*self.domains.items(), *allowed, *((host, "deny") for host in self.denied_domains)]

    @property
    def restricts(self) -> bool:
        """Whether commands must go through the proxy."""
        lists = self.entries or self.review_domains or self.managed_allowed_domains_only
        return bool(self.enabled or lists)


class RequiredFiles(Required):
    deny_read: list[PathText] = []


class RequiredPermissions(Section):
    """Its other keys are permission profiles."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, dict[str, Any]] = Field(init=False)

    filesystem: RequiredFiles = Field(default_factory=RequiredFiles)


class HostModes(Required):
    hostname_patterns: list[str]
    allowed_sandbox_modes: list[RequiredMode]

    def is_for_this_host(self) -> bool:
        patterns = [pattern.lower().removesuffix(".") for pattern in self.hostname_patterns]
        names = (name().lower() for name in (socket.gethostname, socket.getfqdn))
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


class Requirements(Required):
    allowed_approval_policies: list[_Approval] | None = Field(default=None, min_length=1)
    allowed_approvals_reviewers: list[ApprovalsReviewer] | None = Field(default=None, min_length=1)
    allowed_sandbox_modes: list[RequiredMode] | None = Field(default=None, min_length=1)
    remote_sandbox_config: list[HostModes] = []
    allowed_permission_profiles: dict[str, bool] | None = None
    default_permissions: str | None = None
    permissions: RequiredPermissions = Field(default_factory=RequiredPermissions)
    network_proxy: RequiredNetwork = Field(default_factory=RequiredNetwork)
    rules: RequiredRules = Field(default_factory=RequiredRules)
    allowed_web_search_modes: list[SearchMode] | None = None
    mcp_servers: dict[str, AllowedServer] | None = None
    features: dict[str, bool] = Field(
        default={}, validation_alias=AliasChoices("features", "feature_requirements")
    )
    hooks: dict[str, Any] = {}
    allow_managed_hooks_only: bool | None = None
    allow_login_shell: bool | None = None
    allowed_login_methods: list[LoginMethod] | None = Field(default=None, min_length=1)
    allowed_chatgpt_workspaces: list[str] | None = None
    cli_auth_credentials_store: Literal["file", "keyring", "auto", "ephemeral"] | None = None
    model_provider: str | None = None
    model_providers: dict[str, ProviderSettings] = {}
    additional_developer_instructions: str = ""
    guardian_policy_config: str = ""
    guardian_extra_policy: str = ""

    @property
    def unreadable(self) -> list[str]:
        """Absolute paths and globs."""
        paths = self.permissions.filesystem.deny_read
        return [os.path.normpath(SYSTEM_FOLDER / os.path.expanduser(x)) for x in paths]

    @property
    def needs_sandbox(self) -> bool:
        """Whether some of this could not be held for a command that ran outside the sandbox."""
        return bool(self.permissions.filesystem.deny_read) or self.network_proxy.restricts
