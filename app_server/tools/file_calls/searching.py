"""`grep` and `glob`. Each becomes a command, so that it sees exactly what a command may."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from app_server.errors import ToolError
from app_server.model.items import Text
from app_server.sandbox.environment import command_environment
from app_server.tools.base import ToolContext, ToolResult, text_result
from app_server.tools.commands.arguments import CommandArguments
from app_server.tools.commands.run import run_command
from app_server.tools.file_calls.arguments import GlobArguments, GrepArguments

# Without ripgrep, which knows what git ignores.
_PASSED_OVER = (".git", ".venv", "node_modules", "__pycache__")
# What ripgrep reads, and GNU grep reads only with -P: `\d`, an escape in a class, `(?i)`, `*?`.
_PERL_SYNTAX = re.compile(r"\\(?![bBsSwW])[A-Za-z]|\[[^\]]*\\|\(\?|[*+?}]\?")
_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_MOST_SPELLINGS = 256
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
    folder = context.settings.cwd / where
    if isinstance(arguments, GrepArguments):
        glob = arguments.glob and _from_folder(arguments.glob, folder, has_ripgrep)
        is_elsewhere = folder != context.settings.cwd
        filters = _file_filters(glob, is_elsewhere, has_ripgrep) if glob else []
        words, workdir = _by_content(arguments, filters, where, has_ripgrep), None
    else:  # The pattern starts at the folder, so the command does too.
        pattern = _from_folder(arguments.pattern, folder, has_ripgrep)
        words, workdir = _by_name(pattern, has_ripgrep), arguments.path
    return CommandArguments.model_validate({"command": shlex.join(words), "workdir": workdir})


def _from_folder(glob: str, folder: Path, has_ripgrep: bool) -> str:
    """The glob as ripgrep takes it, where a slash at the start stands for the searched folder."""
    if glob.startswith("!"):
        if not has_ripgrep:
            raise ToolError("A glob with `!` is not supported here. Name the files that you want.")
        return "!" + _from_folder(glob[1:], folder, has_ripgrep)
    if not glob.startswith(("/", "./", "../", "~/")):
        return glob
    whole = Path(os.path.normpath(folder / os.path.expanduser(glob)))
    if not whole.is_relative_to(root := os.path.normpath(folder)):
        raise ToolError(
            f"A glob that leads out of {root} is not supported. Give the folder to search as "
            "`path`, and a glob that starts there."
        )
    return f"/{whole.relative_to(root)}"


def _file_filters(glob: str, is_elsewhere: bool, has_ripgrep: bool) -> list[str]:
    if not has_ripgrep:
        names = [each.lstrip("/").removeprefix("**/") for each in _spellings(glob)]
        if any("/" in name for name in names):
            raise ToolError(
                "A `glob` with a folder is not supported here. Give the folder as `path`, and a "
                "glob for the files' names, such as *.py."
            )
        return [f"--include={name}" for name in names]
    if is_elsewhere and "/" in glob:
        # Ripgrep starts a glob at the working directory, and the model may start it at `path`.
        glob = re.sub(r"^(!?)/?(\*\*/)?", r"\1**/", glob)
    return [f"--glob={glob}"]


def _by_content(
    arguments: GrepArguments, filters: list[str], where: str, has_ripgrep: bool
) -> list[str]:
    if has_ripgrep:
        words = ["rg", "-n", "--no-heading", "--hidden", "--max-columns=500", "--glob=!.git"]
    else:
        needs_perl = sys.platform == "linux" and _PERL_SYNTAX.search(arguments.pattern)
        passed_over = (f"--exclude-dir={name}" for name in _PASSED_OVER)
        words = ["grep", "-rnIP" if needs_perl else "-rnIE", *passed_over]
    words += ["-i"] * bool(arguments.ignore_case)
    words += [f"-C{arguments.context}"] * bool(arguments.context)
    return [*words, *filters, "--", arguments.pattern, where]


def _by_name(pattern: str, has_ripgrep: bool) -> list[str]:
    if has_ripgrep:
        return ["rg", "--files", "--hidden", f"--glob={pattern}", "--glob=!.git"]
    pruned = [word for name in _PASSED_OVER for word in ("-name", name, "-prune", "-o")]
    tests = []
    for glob in _spellings(pattern):
        if "/" not in (name := glob.removeprefix("**/")):
            tests += ["-o", "-name", name]
            continue
        # In `find`, a star also matches slashes, but `**/` may stand for no folder at all.
        for path in _spellings(glob.lstrip("/").replace("**/", "{*/,}")):
            tests += ["-o", "-path", f"./{path}"]
    return ["find", ".", *pruned, "-type", "f", "(", *tests[1:], ")", "-print"]


def _spellings(glob: str) -> list[str]:
    """The globs that one with braces stands for, since `find` and `grep` know no braces."""
    globs = [glob]
    for each in globs:  # The list grows until no braces are left.
        if found := _BRACES.search(each):
            start, end = each[: found.start()], each[found.end() :]
            globs += [start + choice + end for choice in found[1].split(",")]
        if len(globs) > _MOST_SPELLINGS:
            raise ToolError("A glob with so many alternatives is not supported here.")
    return list(dict.fromkeys(each for each in globs if not _BRACES.search(each)))
