"""Trusting a project, and accepting the config and rules that it brings."""

from pathlib import Path

from app_server.cli.exec.terminal import Terminal
from protocol.client import Client
from protocol.config import (
    ConfigReadParams,
    ConfigReadResponse,
    ConfigValueWriteParams,
    ConfigValueWriteResponse,
    ProjectStatus,
)
from protocol.errors import RpcError


async def ask_about_trust(client: Client, terminal: Terminal, cwd: Path) -> None:
    """Ask once whether a project is trusted, and about each new version of its own config."""
    project = await _status(client, cwd)
    trust = project.trust
    if trust is None:
        terminal.line(project.root, "bold", "New project: ")
        terminal.note("If you trust it, the agent may edit files and run sandboxed commands there.")
        terminal.note("If not, it asks you first. Your answer is saved.")
        answer = (await terminal.choose("Trust it?", ["yes", "no"])).choice
        if answer is None:
            return
        trust = "trusted" if answer == "yes" else "untrusted"
        await _record(client, project.root, trust_level=trust)
    for content in project.pending if trust == "trusted" else ():
        for file in content.files:
            terminal.line(file.path, "bold")
            terminal.line(file.text.rstrip("\n"), prefix="  │ ")
        terminal.note("These files of the project can start programs and loosen the sandbox.")
        if (await terminal.choose("Use them?", ["yes", "no"])).choice == "yes":
            await _record(client, content.folder, accepted_content=content.digest)


async def give_trust(client: Client, cwd: Path) -> None:
    """`--trust` says yes to both questions, but does not undo an earlier no."""
    project = await _status(client, cwd)
    if project.trust == "untrusted":
        raise RpcError(f"--trust: your config marks {project.root} as untrusted. Change it there.")
    if project.trust is None:
        await _record(client, project.root, trust_level="trusted")
    for content in project.pending:
        await _record(client, content.folder, accepted_content=content.digest)


async def unused_content(client: Client, cwd: str) -> list[str]:
    """Warnings. The server leaves them to a client that can ask, but not every run does ask."""
    return [
        f"The config and rules in {content.folder}/.codex are not in use. To use them, read them "
        "and give --trust. In a trusted project, `treadle exec` on a terminal asks about them "
        "when it starts a new thread."
        for content in (await _status(client, cwd)).pending
    ]


async def _status(client: Client, cwd: Path | str) -> ProjectStatus:
    read = await client.request(ConfigReadParams(cwd=str(cwd)), ConfigReadResponse)
    assert read.treadle, "we have an extension on, and gave a folder"
    return read.treadle


async def _record(client: Client, folder: str, **keys: str) -> None:
    edit = ConfigValueWriteParams(
        key_path="projects", value={folder: keys}, merge_strategy="upsert"
    )
    await client.request(edit, ConfigValueWriteResponse)
