"""What can be told from the words of a request or an answer. Pure.

The patterns know only English. Where one does not match, the model is left alone.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

LONGEST_REQUEST = 20_000  # Characters. A longer one is mostly pasted text, and is not judged.

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n+")
_WORD = re.compile(r"[\w./+-]*\w")
_RULING_OUT = re.compile(r"\b(do not|don['\u2019]t|must not|never|without|except|avoid)\b.*", re.I)
_INQUIRY = re.compile(
    r"\W*(please |(can|could) you )*(how|what|why|wh(ich|ere|en|o)|is|are|does|do|did|should"
    r"|explain|describe|show|tell|list|review|summari[sz]e|suggest|propose)\b|.*\bhow to\b",
    re.I,
)
# A verb counts only where an order can begin, since "add" may also be a function's name.
_CHANGE = re.compile(
    r"(^\W*|[,:] |\b(and|then|now|also|just|please|to|you|let's) )"
    r"(add|append|insert|create|write|save|implement|give|make|fix|repair|correct|change|edit"
    r"|modify|update|upgrade|bump|set|replace|rename|move|copy|convert|refactor|rewrite|remove"
    r"|delete|drop|put|increase|decrease|enable|disable)\b(?! (me|sure)\b)"
    r"(?!( \w+){0,2} (summary|explanation|overview|review|description|plan|answer|opinion)\b)"
    r"|(?<!\bI )(?<!\bwe )\bshould\b.*\b(instead|rather than|not)\b",
    re.I,
)
_HANDS_OFF = r"\b(do not|don['\u2019]t|never|without) (chang|edit|modif|touch|writ|mak)\w*"
_NO_CHANGE = re.compile(rf"{_HANDS_OFF} (any|it\b|the code|changes|files)", re.I)
_PROTECTING = re.compile(rf"{_HANDS_OFF}|(,|\bbut) not\b|\bexcept\b|\bleave\b", re.I)
_PUTTING_OFF = re.compile(
    r"\b(I will|I'll|I am going to|I'm going to|let me|let's|I( would|'d)? need to)( \w+){0,2}? "
    r"(read|open|look|see|check|inspect|examine|search|find|list|count|run|use|call|edit|change"
    r"|modify|update|fix|add|create|write|remove|delete)\b"
    r"|\b(please|you) (provide|share|paste)\b|\b(don't|do not) have( \w+)? access\b",
    re.I,
)
_CODE_NAME = re.compile(
    r"`(\w+)`|\b(\w+)\(\)|\b(\w+_\w+|[A-Za-z][a-z]+[A-Z]\w*)\b"
    r"|\b(?:function|method|class|variable|constant) "
    r"(?!(?:that|which|named|called|with|from)\b)(\w+)"
)
_FILTER = re.compile(
    r"\s*(cat|ls|find|rg|grep|sed|awk|echo|printf|sort|uniq|cut|tr|wc|head|tail)\b"
    r"(?!.*(>|\s-\w*[io]\b|\s--(in-place|output)|\s-(delete|exec)|\$\(|`))"
)
_HANDLED_WHOLE = re.compile(
    r"\b(move|copy|rename|delete|remove) (the )?(file )?\S+\.\w+|\brun `[^`]+`", re.I
)
_ANNOUNCED_COMMAND = re.compile(
    r"\bI(?: will|'ll) (?:now )?(?:run|use|execute)\b[^\n]*\bcommand\b[^\n]*:\s*"
    r"(?:```(?:bash|sh|shell)?\n([^`]+)```|`([^`\n]+)`$)",
    re.M,
)
_CALL_START = re.compile(r'\{\s*"name"\s*:\s*"(\w+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*')


def named_files(request: str, files: Sequence[str]) -> list[str]:
    """Those named by their path, or by the end of it if that fits only one.

    The text of a file that is only to be moved, deleted or given to a command would distract.
    """
    by_name: dict[str, list[str]] = {}
    for path in files:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    found = []
    for word in _words(_HANDLED_WHOLE.sub("", request)):
        namesakes = by_name.get(word.rpartition("/")[2], [])
        ending_so = [path for path in namesakes if path.endswith(f"/{word}") and "." in word]
        found += [word] if word in namesakes else ending_so * (len(ending_so) == 1)
    return list(dict.fromkeys(found))


def file_names(request: str) -> list[str]:
    """The words that look like a file's name, whether or not there is such a file."""
    return [word for word in _words(request) if re.search(r"\w\w\.[a-z]{1,5}$", word)]


def code_names(request: str) -> list[str]:
    """The words that look like names in a program."""
    names = ("".join(groups) for each in _sentences(request) for groups in _CODE_NAME.findall(each))
    return [name for name in dict.fromkeys(names) if len(name) > 3]


def only_prints(script: str) -> bool:
    """Whether a command surely changes no file, as when `sed` is run without `-i`."""
    return all(_FILTER.match(part) for part in re.split(r"[|;&\n]+", script.strip()))


def asks_for_change(request: str) -> bool:
    orders = [each for each in _sentences(request) if not _INQUIRY.match(each)]
    return any(map(_CHANGE.search, orders)) and not _NO_CHANGE.search(request)


def protects_something(request: str) -> bool:
    """Whether it says that something must stay as it is."""
    return bool(_PROTECTING.search(request))


def puts_off(answer: str, *, anywhere: bool) -> bool:
    """Whether it announces a step or asks to be shown something: `anywhere`, or else at its end."""
    prose = re.sub(r"```.*?(```|\Z)", "", answer, flags=re.S).strip()
    return bool(_PUTTING_OFF.search(prose if anywhere else _SENTENCE_END.split(prose)[-1]))


def written_calls(answer: str, tools: Collection[str]) -> Iterator[tuple[str, str]]:
    """The name and the arguments of each call that is spelled out in it as JSON.

    A command counts too, if the model says that it will run it: the first only, as the others
    may depend on its result.
    """
    if "shell" in tools and (announced := _ANNOUNCED_COMMAND.search(answer)):
        command = (announced[1] or announced[2]).strip()
        yield "shell", json.dumps({"command": command}, ensure_ascii=False)
    position, decoder = 0, json.JSONDecoder(strict=False)
    while start := _CALL_START.search(answer, position):
        position = start.end()
        with suppress(ValueError, RecursionError):
            arguments, position = decoder.raw_decode(answer, position)
            if start[1] in tools and isinstance(arguments, dict):
                yield start[1], json.dumps(arguments, ensure_ascii=False)


def _words(request: str) -> list[str]:
    words = (word for each in _sentences(request) for word in _WORD.findall(each))
    return list(dict.fromkeys(word.removeprefix("./") for word in words))


def _sentences(request: str) -> list[str]:
    """Without what the user rules out, such as a file that is not to be opened."""
    if len(request) > LONGEST_REQUEST:
        return []
    return [_RULING_OUT.sub("", each) for each in _SENTENCE_END.split(request)]
