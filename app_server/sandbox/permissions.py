"""Tells the model which guards are in force: those of the back end, not only of the policy."""

from functools import cache
from importlib.resources import files

from app_server.sandbox.access import Access
from app_server.sandbox.choice import Backend
from app_server.settings import Settings
from protocol.policy import ApprovalPolicy, ExternalSandbox, GranularApproval


def describe_permissions(
    settings: Settings, access: Access, backend: Backend, weaker: bool, *, lean: bool = False
) -> str:
    """The start of `<permissions instructions>`. It changes only when the guards do.

    A small model takes a list of limits for a ban on acting. So the `lean` form says what it may
    do, and leaves the rest to the result of a command that is blocked.
    """
    asking = may_escalate(settings.approval_policy)
    if access.confined:
        names = _sandbox_pieces(access, backend.name, asking, weaker)
        names.append("escalate" if asking else "never")
    else:
        names = ["external" if isinstance(settings.sandbox, ExternalSandbox) else "unconfined"]
    if settings.approval_policy == "untrusted":
        names.append("untrusted")
    pieces = _pieces()
    if lean:
        names = [f"lean {name}" for name in names if f"lean {name}" in pieces]
    text = "\n".join(pieces[name] for name in names)
    return text.format(
        roots="\n".join(f"- {root}" for root in access.writable_roots),
        network=getattr(settings.sandbox, "network_access", ""),
    )


def may_escalate(policy: ApprovalPolicy) -> bool:
    if isinstance(policy, GranularApproval):
        return policy.granular.sandbox_approval
    return policy != "never"


def _sandbox_pieces(access: Access, backend: str, asking: bool, weaker: bool) -> list[str]:
    if backend == "none":
        return ["no-backend"]
    landlock = backend == "landlock"
    writing = "read-only-commands" if landlock and not weaker else "workspace-write"
    names = [writing if access.writable_roots else "read-only"]
    names += ["own-tmp" if access.own_tmp else "scratch", "secrets"]
    if access.network or landlock:
        names.append("network" if access.network else "no-network")
    else:
        names.append("loopback" if backend == "bubblewrap" else "shared-loopback")
        names.append("proxy" if asking else "closed-proxy")
    return names + ["grants"] * (asking and not landlock)


@cache
def _pieces() -> dict[str, str]:
    sections = files(__package__).joinpath("permissions.md").read_text("utf-8").split("\n## ")[1:]
    return {name: text.strip() for name, text in (section.split("\n", 1) for section in sections)}
