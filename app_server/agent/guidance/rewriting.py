"""Asks for small files whole, in a request with no tools.

A model that cannot get an edit through a JSON tool call can often write the same file correctly
as a plain code block.
"""

import re
from collections.abc import Mapping, Sequence

from app_server.agent.inquiry import TextInquiry, ask_model
from app_server.agent.prompts import prompt
from app_server.agent.turn import AgentTurn
from app_server.model.events import Prompt
from app_server.model.items import message

FENCE = "```"
_BLOCK = re.compile(rf"(?:^(.*)\n+)??^{FENCE}[^\n`]*\n((?:.*\n)*?){FENCE}[ \t]*$", re.M)
_ELISION = re.compile(
    r"^\W*\.\.\.\W*$|^\s*[^\w\s].*\b(rest of|unchanged|existing code)\b.*", re.I | re.M
)


async def ask_for_files(
    turn: AgentTurn, request: str, files: Mapping[str, str], new: Sequence[str]
) -> dict[str, str]:
    """The text that the model gives for each of `files` that it changes, and for any of `new`."""
    shown = "".join(
        f"{path}\n{FENCE}\n{text.rstrip()}\n{FENCE}\n\n" for path, text in files.items()
    )
    paths = " or ".join([*new, *files])
    question = Prompt(
        instructions=prompt("rewrite"),
        tools=(),
        input=[
            message("user", prompt("rewrite_request", files=shown, request=request, paths=paths))
        ],
        cache_key=f"rewrite-{turn.scope.thread.id}",
    )
    answer = await ask_model(turn, TextInquiry(question))
    return files_in(answer, dict.fromkeys(new, "") | dict(files))


def files_in(answer: str, files: Mapping[str, str]) -> dict[str, str]:
    """A block counts if it is closed, leaves nothing out, and is clearly one of `files`."""
    blocks, found = _BLOCK.findall(answer), {}
    for label, text in blocks:
        words = [word.removeprefix("./") for word in re.findall(r"[\w./+-]*\w", label)]
        paths = [path for path in files if path in words]
        if len(files) == len(blocks) == 1 and not any("." in word for word in words):
            paths = list(files)
        if len(paths) != 1:
            continue
        before = files[paths[0]]
        is_whole = all(each[0] in before for each in _ELISION.finditer(text))
        if is_whole and text.strip() not in ("", before.strip()):
            # A code block cannot show how a file begins and ends, so that stays as it was.
            start, end = before[: -len(before.lstrip("\n"))], before[len(before.rstrip("\n")) :]
            found[paths[0]] = start + text.strip("\n") + (end if before else "\n")
    return found
