"""Prefix rules: the user's standing answers about commands, kept in `rules/*.rules`.

Doubt always counts against a command. A rule allows only what certainly matches it, and a rule that
forbids or prompts has the user asked about whatever might match it.
"""

import ast
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app_server.config.schema import Config
from app_server.config.trust import accepted_rules, project_root
from app_server.gate.decision import Ruling
from app_server.gate.script import Command, Script, Word, read_script
from app_server.home import Home
from app_server.sandbox.access import is_within
from app_server.text import decode, read_bytes
from protocol.base import explain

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
OTHER_STATEMENTS = ("host_executable", "network_rule")


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    pattern: list[str | list[str]] = Field(min_length=1)  # A list is a choice of words.
    decision: Literal["allow", "prompt", "forbidden"] = "allow"
    justification: str = ""
    # These two are Treadle's own, and narrow the rules that it saves.
    project: str | None = None
    sandboxed: bool = False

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


@dataclass(frozen=True, slots=True)
class Rules:
    rules: Sequence[Rule] = ()
    faults: Sequence[str] = ()  # What could not be read. It may have been meant to forbid.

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
            if not self._unallowed(script, outside=True):
                return Ruling("allow")
            if not self._unallowed(script, outside=False):
                return Ruling("allow-sandboxed")
        return Ruling()

    def propose(self, script: Script, wish: Sequence[str], *, outside: bool) -> list[str] | None:
        """The prefix that would spare this question next time: the model's, if it is fit."""
        if not script.understood or not (unallowed := self._unallowed(script, outside=outside)):
            return None
        # Cutting `rm *` short at its pattern would offer to allow every `rm`.
        whole = [] if None in unallowed[0] else [word or "" for word in unallowed[0]]
        for prefix in (list(wish), whole):
            if prefix and not _is_too_broad(prefix):
                rule = Rule(pattern=[*prefix])
                if all(rule.begins(words) for words in unallowed):
                    return prefix
        return None

    def _unallowed(self, script: Script, *, outside: bool) -> list[tuple[Word, ...]]:
        allowing = [
            r for r in self.rules if r.decision == "allow" and not (outside and r.sandboxed)
        ]
        return [words for words in _to_allow(script) if not any(r.begins(words) for r in allowing)]


def stays_in(project: Path, script: Script, cwd: Path) -> bool:
    """Whether a script that starts in `cwd` certainly runs all its commands within `project`."""
    match [command.words[1:] for command in script.commands if command.words[:1] == ("cd",)]:
        case []:
            folders = [cwd]
        case [(str(target),)] if not target.startswith("-") and ".." not in target:
            folders = [cwd, cwd / target]
        case _:
            return False
    return all(is_within(os.path.realpath(folder), str(project)) for folder in folders)


def load_rules(home: Home, config: Config, cwd: Path, *, in_project: bool = True) -> Rules:
    """Read afresh each time, so that an edit or another server's saved rule counts at once.

    What was allowed for the project is left out for a command that does not run `in_project`.
    """
    texts, faults = accepted_rules(config, cwd), []
    for path in _rule_files(home):
        try:
            texts.append((path, decode(read_bytes(path))))
        except OSError as error:
            faults.append(f"{path}: {error.strerror}")
    if not texts:
        return Rules((), faults)
    parsed = [parse_rules(text, str(path)) for path, text in texts]
    project = str(project_root(config, cwd))

    def applies(rule: Rule) -> bool:
        here = rule.project == project and (in_project or rule.decision != "allow")
        return rule.project is None or here

    return Rules(
        [rule for each in parsed for rule in each.rules if applies(rule)],
        faults + [fault for each in parsed for fault in each.faults],
    )


def save_rule(home: Home, project: Path, prefix: Sequence[str], *, sandboxed: bool) -> None:
    line = (
        f'prefix_rule(pattern={list(prefix)!a}, decision="allow", '
        f"project={str(project)!a}, sandboxed={sandboxed})\n"
    )
    with (home.folder("rules") / "default.rules").open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        file.write((line if file.read() in (b"", b"\n") else "\n" + line).encode())


@lru_cache(maxsize=32)
def parse_rules(text: str, name: str) -> Rules:
    """The files are Starlark. Calls with literal arguments are read, and nothing is evaluated."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError) as error:
        return Rules((), [f"{name}:{getattr(error, 'lineno', None) or 1}: {error.args[0]}"])
    rules, faults = [], []
    for statement in statements:
        try:
            match statement:
                case ast.Expr(ast.Call(ast.Name("prefix_rule"), arguments, keywords)):
                    given = dict(zip(("pattern", "decision"), arguments, strict=False))
                    given |= {keyword.arg or "": keyword.value for keyword in keywords}
                    rules.append(Rule(**{key: ast.literal_eval(given[key]) for key in given}))
                case ast.Expr(ast.Call(ast.Name(other))) if other in OTHER_STATEMENTS:
                    pass
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise ValueError
        except ValidationError as error:
            faults.append(f"{name}:{statement.lineno}: {explain(error)}")
        except (ValueError, TypeError):
            faults.append(f"{name}:{statement.lineno}: expected prefix_rule() with literal values")
    return Rules(rules, faults)


def _rule_files(home: Home) -> list[Path]:
    files = []
    for folder in (home.shared / "rules", home.private / "rules"):
        with suppress(FileNotFoundError, NotADirectoryError):
            files += [
                folder / name for name in sorted(os.listdir(folder)) if name.endswith(".rules")
            ]
    return files


def _to_allow(script: Script) -> list[tuple[Word, ...]]:
    """The words that rules must cover. `cd` needs none, since the model picks the folder anyway."""

    def words(command: Command) -> tuple[Word, ...]:
        risky = [
            each for each in command.assignments if not HARMLESS_VARIABLE.fullmatch(each or "")
        ]
        return (*risky, *command.words)

    return [each for each in map(words, script.commands) if each[0] != "cd"]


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
