"""Reading and writing config. Keys inside a config are snake_case, as they are in the file."""

from typing import Annotated, Any, Literal

from pydantic import Field

from protocol.base import Omittable, Wire
from protocol.policy import ApprovalPolicy, ApprovalsReviewer, SandboxMode


class UserSource(Wire):
    type: Literal["user"] = "user"
    file: str
    profile: str | None = None


class ProjectSource(Wire):
    type: Literal["project"] = "project"
    dot_codex_folder: str


class FlagsSource(Wire):
    type: Literal["sessionFlags"] = "sessionFlags"


class SystemSource(Wire):
    type: Literal["system"] = "system"
    file: str


class ManagedSource(Wire):
    type: Literal["legacyManagedConfigTomlFromFile"] = "legacyManagedConfigTomlFromFile"
    file: str


ConfigLayerSource = Annotated[
    SystemSource | UserSource | ProjectSource | FlagsSource | ManagedSource,
    Field(discriminator="type"),
]


class ConfigLayerMetadata(Wire):
    name: ConfigLayerSource
    version: str


class ConfigLayer(ConfigLayerMetadata):
    config: dict[str, Any]
    disabled_reason: Omittable[str] = None


class ProjectFile(Wire):
    path: str
    text: str


class PendingContent(Wire):
    """A folder's `.codex/` config and rules, which do not count until the user accepts them.

    To accept, write `digest` to `projects."<folder>".accepted_content`.
    """

    folder: str
    digest: str
    files: list[ProjectFile]


class ProjectStatus(Wire):
    """With `trust` null, ask the user, and write the answer to `projects."<root>".trust_level`."""

    root: str
    trust: Literal["trusted", "untrusted"] | None
    pending: list[PendingContent]


class ConfigReadParams(Wire):
    cwd: str | None = None
    include_layers: bool = False


class ConfigReadResponse(Wire):
    """`layers` has the highest first. `treadle` is for a client with an extension on and a cwd."""

    config: dict[str, Any]
    origins: dict[str, ConfigLayerMetadata]
    layers: Omittable[list[ConfigLayer]] = None
    treadle: Omittable[ProjectStatus] = None


class ConfigEdit(Wire):
    """A null value removes the key. `upsert` merges a table into the one that is there."""

    key_path: str
    value: Any
    merge_strategy: Literal["replace", "upsert"]


class ConfigWriteTarget(Wire):
    file_path: str | None = None
    expected_version: str | None = None


class OverriddenMetadata(Wire):
    message: str
    overriding_layer: ConfigLayerMetadata
    effective_value: Any


class ConfigWriteResult(Wire):
    status: Literal["ok", "okOverridden"]
    version: str
    file_path: str
    overridden_metadata: OverriddenMetadata | None = None


class ConfigValueWriteParams(ConfigEdit, ConfigWriteTarget):
    pass


class ConfigValueWriteResponse(ConfigWriteResult):
    pass


class ConfigBatchWriteParams(ConfigWriteTarget):
    """Either all of the edits are made, or none."""

    edits: list[ConfigEdit]


class ConfigBatchWriteResponse(ConfigWriteResult):
    pass


class ConfigRequirementsReadParams(Wire):
    pass


class NetworkRequirements(Wire):
    enabled: bool | None = None
    domains: dict[str, Literal["allow", "deny"]] | None = None
    allowed_domains: list[str] | None = None
    denied_domains: list[str] | None = None
    review_domains: list[str] | None = None
    managed_allowed_domains_only: bool | None = None
    allow_local_binding: bool | None = None
    allow_upstream_proxy: bool | None = None


class ConfigRequirements(Wire):
    """What the machine's administrator allows. A null member sets no limit."""

    allowed_approval_policies: list[ApprovalPolicy] | None = None
    allowed_approvals_reviewers: list[ApprovalsReviewer] | None = None
    allowed_sandbox_modes: list[SandboxMode] | None = None
    allowed_permission_profiles: dict[str, bool] | None = None
    default_permissions: str | None = None
    allowed_web_search_modes: list[Literal["disabled", "cached", "indexed", "live"]] | None = None
    allowed_login_methods: list[Literal["api", "chatgpt"]] | None = None
    allow_managed_hooks_only: bool | None = None
    allow_login_shell: bool | None = None
    cli_auth_credentials_store: Literal["file", "keyring", "auto", "ephemeral"] | None = None
    model_provider: str | None = None
    additional_developer_instructions: str | None = None
    feature_requirements: dict[str, bool] | None = None
    network: NetworkRequirements | None = None


class ConfigRequirementsReadResponse(Wire):
    requirements: ConfigRequirements | None = None


class TextPosition(Wire):
    """Both count from 1."""

    line: int
    column: int


class TextRange(Wire):
    start: TextPosition
    end: TextPosition


class ConfigWarningNotification(Wire):
    summary: str
    details: str | None = None
    path: Omittable[str] = None
    range: Omittable[TextRange] = None
