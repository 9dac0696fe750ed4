"""`grep` and `glob`. Each becomes a command, so that it sees exactly what a command may."""

import os
import shlex
import shutil

from app_server.model.items import Text
from app_server.sandbox.environment import command_environment
from app_server.tools.base import ToolContext, ToolResult, text_result
from app_server.tools.commands.arguments import CommandArguments
from app_server.tools.commands.run import run_command
from app_server.tools.file_calls.arguments import GlobArguments, GrepArguments

# Without ripgrep, which knows what git ignores.
_PASSED_OVER = (".git", ".venv", "node_modules", "__pycache__")
_NOTHING = ("Process exited with code 0\nOutput:\n", "Process exited with code 1\nOutput:\n")


async def search(
    context: ToolContext, call_id: str, arguments: GrepArguments | GlobArguments
) -> ToolResult:
    result = await run_command(context, call_id, await search_command(context, arguments))
    first = result.parts[0]
    return (
        text_result("No matches.")
        if isinstance(first, Text) and first.text.endswith(_NOTHING)
        else result
    )


async def search_command(
    context: ToolContext, arguments: GrepArguments | GlobArguments
) -> CommandArguments:
    env = await command_environment(context.turn.thread.server.login_environment, context.config)
    has_ripgrep = bool(shutil.which("rg", path=env.get("PATH", "")))
    where = os.path.expanduser(arguments.path or ".")
    where = f"./{where}" if where.startswith("-") else where
    if isinstance(arguments, GrepArguments):
        words, workdir = _by_content(arguments, where, has_ripgrep), None
    else:  # The pattern starts at the folder, so the command does too.
        words, workdir = _by_name(arguments.pattern, has_ripgrep), arguments.path
    return CommandArguments.model_validate({"command": shlex.join(words), "workdir": workdir})


def _by_content(arguments: GrepArguments, where: str, has_ripgrep: bool) -> list[str]:
    if has_ripgrep:
        words = ["rg", "-n", "--no-heading", "--hidden", "--max-columns=500", "--glob=!.git"]
    else:
        words = ["grep", "-rnIE", *(f"--exclude-dir={name}" for name in _PASSED_OVER)]
    if glob := arguments.glob:
        words.append(f"--glob={glob}" if has_ripgrep else f"--include={glob.removeprefix('**/')}")
    words += ["-i"] * bool(arguments.ignore_case) + [f"-C{arguments.context}"] * bool(
        arguments.context
    )
    return [*words, "--", arguments.pattern, where]


def _by_name(pattern: str, has_ripgrep: bool) -> list[str]:
    if has_ripgrep:
        return ["rg", "--files", "--hidden", f"--glob={pattern}", "--glob=!.git"]
    pruned = [word for name in _PASSED_OVER for word in ("-name", name, "-prune", "-o")]
    pattern = pattern.removeprefix("./")
    if "/" not in pattern.removeprefix("**/"):
        test = ["-name", pattern.removeprefix("**/")]
    else:  # In `find`, a star also matches slashes, but `**/` may stand for no folder at all.
        spellings = dict.fromkeys([pattern.replace("**/", "*/"), pattern.replace("**/", "")])
        test = ["(", *[word for x in spellings for word in ("-o", "-path", f"./{x}")][1:], ")"]
    return ["find", ".", *pruned, "-type", "f", *test, "-print"]
