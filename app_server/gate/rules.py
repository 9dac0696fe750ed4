"""Rules: the user's standing answers about commands and hosts.

Doubt always counts against a command. A rule allows only what certainly matches it, and a rule that
forbids or prompts has the user asked about whatever might match it.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app_server.gate.decision import Ruling
from app_server.gate.script import Command, Script, Word, read_script
from app_server.sandbox.access import is_within

Reach = Literal["sandbox", "git", "outside"]  # What a command may touch.
REACHES: tuple[Reach, ...] = ("sandbox", "git", "outside")

SHELLS = frozenset({"bash", "dash", "sh", "zsh"})
# Each runs the command that follows it.
WRAPPERS = frozenset(
    {"builtin", "command", "doas", "env", "exec", "find", "nice", "nohup", "setsid", "stdbuf"}
    | {"sudo", "time", "timeout", "xargs"}
)
# A prefix that stops at one of these would allow any program at all.
RUNS_ANYTHING = re.compile(
    r"(python[\d.]*|node|deno|bun|perl|ruby|php|eval|source|git|npx|ssh|uvx|uv( run)?)( -\S*)*"
)
# Other variables, such as PATH or GIT_SSH_COMMAND, can change which program runs.
HARMLESS_VARIABLE = re.compile(
    r"(CI|DEBUG|FORCE_COLOR|LANG|LC_[A-Z]+|NODE_ENV|NO_COLOR|PYTHONUNBUFFERED|RUST_BACKTRACE"
    r"|RUST_LOG|TZ)=[\w.,:*-]*"
)
DEEPEST_SHELL, LONGEST_WRAPPED = 4, 200  # Past these, a command might be anything.
# Each only reads what is piped to it: it names no file, and has no option that writes or runs.
HARMLESS_FILTER = re.compile(
    r"(head|tail)( -[nc])?( [-+]?\d+| -[nc]\+?\d+)?|(cat|sort|uniq|wc)( -[chlmnruw]+)*"
    r"|grep( -[EFciknovw]+| -[ABCm] ?\d+)* [^-\s]\S*"
)


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    pattern: list[str | list[str]] = Field(min_length=1)  # A list is a choice of words.
    decision: Literal["allow", "prompt", "forbidden"] = "allow"
    justification: str = ""
    # These are Treadle's own, and narrow the rules that it saves.
    project: str | None = None
    sandboxed: bool = False
    git: bool = False  # Though sandboxed, it may write git's own files.

    @property
    def text(self) -> str:
        choices = (
            shlex.quote(x) if isinstance(x, str) else f"({'|'.join(x)})" for x in self.pattern
        )
        return " ".join(choices)

    @property
    def reach(self) -> Reach:
        return "outside" if not self.sandboxed else "git" if self.git else "sandbox"

    def begins(self, words: Sequence[Word]) -> bool | None:
        """Whether `words` start with the pattern; None if that depends on how they expand."""
        for at, choice in enumerate(self.pattern):
            if at == len(words):
                return False
            if words[at] is None:
                return None
            if words[at] not in ([choice] if isinstance(choice, str) else choice):
                return False
        return True


class HostRule(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    host: str = Field(min_length=1)
    decision: Literal["allow", "prompt", "deny", "forbidden"] = "allow"
    project: str | None = None


@dataclass(frozen=True, slots=True)
class Rules:
    rules: Sequence[Rule] = ()
    faults: Sequence[str] = ()  # What could not be read. It may have been meant to forbid.
    hosts: Sequence[HostRule] = ()

    def judge(self, script: Script) -> Ruling:
        doubt = (
            Ruling("prompt", f"A rule cannot be read: {self.faults[0]}") if self.faults else None
        )
        restricting = [rule for rule in self.rules if rule.decision != "allow"]
        readings = set(_readings(script)) if restricting else set()
        for rule in restricting:
            matches = set(map(rule.begins, readings))
            reason = rule.justification or f"A rule covers {json.dumps(rule.pattern)}."
            if True in matches and rule.decision == "forbidden":
                return Ruling("forbidden", reason)
            if matches - {False}:
                doubt = Ruling("prompt", reason)
        if doubt:
            return doubt
        if script.understood and _to_allow(script):
            if not self._unallowed(script, "outside"):
                saved = Rules([rule for rule in self.rules if rule.project])
                return Ruling("allow", leaves=not saved._unallowed(script, "outside"))
            if not self._unallowed(script, "git"):
                return Ruling("allow-git")
            if not self._unallowed(script, "sandbox"):
                return Ruling("allow-sandboxed")
        return Ruling()

    def propose(self, script: Script, wish: Sequence[str], reach: Reach) -> list[str] | None:
        """The prefix that would spare this question next time: the model's, if it is fit."""
        if not script.understood or not (unallowed := self._unallowed(script, reach)):
            return None
        # Cutting `rm *` short at its pattern would offer to allow every `rm`.
        whole = [] if None in unallowed[0] else [word or "" for word in unallowed[0]]
        for prefix in (list(wish), whole):
            if prefix and not _is_too_broad(prefix):
                rule = Rule(pattern=[*prefix])
                if all(rule.begins(words) for words in unallowed):
                    return prefix
        return None

    def _unallowed(self, script: Script, reach: Reach) -> list[tuple[Word, ...]]:
        enough = REACHES[REACHES.index(reach) :]
        allowing = [r for r in self.rules if r.decision == "allow" and r.reach in enough]
        return [words for words in _to_allow(script) if not any(r.begins(words) for r in allowing)]


def stays_in(project: Path, script: Script, cwd: Path) -> bool:
    """Whether a script that starts in `cwd` certainly runs all its commands within `project`."""
    last = last_folder(script, cwd)
    return last is not None and all(
        is_within(os.path.realpath(x), str(project)) for x in (cwd, last)
    )


def last_folder(script: Script, cwd: Path) -> Path | None:
    """Where a script that starts in `cwd` ends up, if that is plain to see."""
    match [command.words[1:] for command in script.commands if command.words[:1] == ("cd",)]:
        case []:
            return cwd
        case [(str(target),)] if not target.startswith("-") and ".." not in target:
            return cwd / target
    return None


def _to_allow(script: Script) -> list[tuple[Word, ...]]:
    """The words that rules must cover. `cd` needs none, since the model picks the folder anyway."""

    def words(command: Command) -> tuple[Word, ...]:
        risky = [
            each for each in command.assignments if not HARMLESS_VARIABLE.fullmatch(each or "")
        ]
        return (*risky, *command.words)

    commands = [each for each in map(words, script.commands) if each[0] != "cd"]
    return [each for each in commands if not _only_filters(each)] or commands


def _only_filters(words: tuple[Word, ...]) -> bool:
    if None in words or any(word == "" for word in words):
        return False
    # A space within a word must not pass for the break between two.
    return bool(HARMLESS_FILTER.fullmatch(" ".join(re.sub(r"\s", "_", x or "") for x in words)))


def _readings(script: Script, depth: int = 0) -> Iterator[tuple[Word, ...]]:
    """Every run of words that may be a command: past wrappers, in `sh -c`, by a full path."""
    for command in script.commands:
        words = command.words
        wrapped = bool(words) and os.path.basename(words[0] or "") in WRAPPERS
        if depth > DEEPEST_SHELL or (wrapped and len(words) > LONGEST_WRAPPED):
            yield (None,)
            continue
        for at, word in enumerate(words if wrapped else words[:1]):
            name, rest = word and os.path.basename(word), words[at + 1 :]
            yield from ((word, *rest), (name, *rest))
            if name in SHELLS or name == "eval":
                inner = " ".join(w or "$unknown" for w in rest if not (w or "").startswith("-"))
                yield from _readings(read_script(inner), depth + 1)
                break


def _is_too_broad(prefix: Sequence[str]) -> bool:
    words = [word for word in prefix if "=" not in word or word.startswith("-")]
    if not words:
        return True
    program = os.path.basename(words[0])
    if program in SHELLS | WRAPPERS and all(word.startswith("-") for word in words[1:]):
        return True
    return bool(RUNS_ANYTHING.fullmatch(" ".join([program, *words[1:]])))
