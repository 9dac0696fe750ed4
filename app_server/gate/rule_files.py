"""Reading the `rules/*.rules` files, and changing the ones that Treadle writes."""

import ast
import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from app_server.config.layers import SYSTEM_FOLDER
from app_server.config.schema import Config
from app_server.config.trust import accepted_rules, home_project
from app_server.gate.rules import HostRule, Reach, Rule, Rules
from app_server.home import Home
from app_server.text import decode, read_bytes
from app_server.workspace.files import Change, Content, read_content, write_changes
from protocol.base import explain

# Each statement's model, and the names of the arguments that may be given without one.
_STATEMENTS: dict[str, tuple[type[Rule | HostRule], tuple[str, ...]]] = {
    "prefix_rule": (Rule, ("pattern", "decision")),
    "network_rule": (HostRule, ("host", "protocol", "decision")),
}


class Written(NamedTuple):
    rule: Rule | HostRule
    path: Path
    lines: range  # Counted from 0.


def load_rules(home: Home, config: Config, cwd: Path, *, in_project: bool = True) -> Rules:
    """Read afresh each time, so that an edit or another server's saved rule counts at once.

    What was allowed for the project is left out for a command that does not run `in_project`.
    """
    written, faults = written_rules(home, config, cwd)
    rules = [
        x.rule for x in written if in_project or not x.rule.project or x.rule.decision != "allow"
    ]
    hosts = [rule for rule in rules if isinstance(rule, HostRule)]
    return Rules([rule for rule in rules if isinstance(rule, Rule)], faults, hosts)


def written_rules(home: Home, config: Config, cwd: Path) -> tuple[list[Written], list[str]]:
    """Those that hold in `cwd`, and what could not be read."""
    texts, faults = accepted_rules(config, cwd) if home.reads_rules else [], []
    for path in _rule_files(home):
        try:
            texts.append((path, decode(read_bytes(path))))
        except OSError as error:
            faults.append(f"{path}: {error.strerror}")
    if not texts:
        return _required_rules(config), faults
    parsed = [parse_rules(text, path) for path, text in texts]
    projects = (None, str(home_project(config, cwd)))
    written = [x for found, _ in parsed for x in found if x.rule.project in projects]
    written += _required_rules(config)
    return written, faults + [fault for _, found in parsed for fault in found]


def save_rule(home: Home, project: Path, prefix: Sequence[str], reach: Reach) -> None:
    limits = f"project={str(project)!a}, sandboxed={reach != 'outside'}"
    limits += ", git=True" * (reach == "git")
    _append(home, f'prefix_rule(pattern={list(prefix)!a}, decision="allow", {limits})')


def save_host_rule(home: Home, project: Path, host: str, decision: str) -> None:
    _append(home, f"network_rule(host={host!a}, decision={decision!a}, project={str(project)!a})")


def is_ours(home: Home, path: Path) -> bool:
    return path.parent == home.private / "rules"


def remove_rule(home: Home, unwanted: Written) -> None:
    """Every copy of it goes. The rest of the file stays as it is written."""
    path = unwanted.path.resolve()
    with _changing(home):
        before = read_content(path)
        text = decode(before.data) if before else ""
        lines, written = text.split("\n"), parse_rules(text, path)[0]
        dropped = {at for each in written if each.rule == unwanted.rule for at in each.lines}
        if any(each.rule != unwanted.rule and dropped & {*each.lines} for each in written):
            raise OSError(f"it shares a line with another rule in {path}")
        rest = "\n".join(line for at, line in enumerate(lines) if at not in dropped)
        if before and dropped:
            change = Change(path, before, Content(rest.encode(), before.mode))
            write_changes([change], in_place=False)


@lru_cache(maxsize=32)
def parse_rules(text: str, path: Path) -> tuple[list[Written], list[str]]:
    """The files are Starlark. Calls with literal arguments are read, and nothing is evaluated."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError) as error:
        return [], [f"{path}:{getattr(error, 'lineno', None) or 1}: {error.args[0]}"]
    rules, faults = [], []
    for statement in statements:
        try:
            match statement:
                case ast.Expr(ast.Call(ast.Name(name), arguments, keywords)) if name in _STATEMENTS:
                    model, positional = _STATEMENTS[name]
                    given = dict(zip(positional, arguments, strict=False))
                    given |= {keyword.arg or "": keyword.value for keyword in keywords}
                    rule = model(**{key: ast.literal_eval(given[key]) for key in given})
                    lines = range(statement.lineno - 1, statement.end_lineno or statement.lineno)
                    rules.append(Written(rule, path, lines))
                case ast.Expr(ast.Call(ast.Name("host_executable")) | ast.Constant()):
                    pass
                case _:
                    raise ValueError
        except ValidationError as error:
            faults.append(f"{path}:{statement.lineno}: {explain(error)}")
        except (ValueError, TypeError):
            faults.append(f"{path}:{statement.lineno}: expected prefix_rule() with literal values")
    return rules, faults


def _required_rules(config: Config) -> list[Written]:
    """An administrator's. They only restrict, and such a rule outweighs any that allows."""
    rules = (
        Rule(
            pattern=[word.token or word.any_of for word in rule.pattern],
            decision="forbidden" if rule.decision == "forbidden" else "prompt",
            justification=rule.justification,
        )
        for rule in (config.requirements.rules.prefix_rules if config.requirements else ())
    )
    return [Written(rule, SYSTEM_FOLDER / "requirements.toml", range(0)) for rule in rules]


def _append(home: Home, line: str) -> None:
    with _changing(home), (home.folder("rules") / "default.rules").open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        file.write(("\n" * (file.read() not in (b"", b"\n")) + line + "\n").encode())


@contextmanager
def _changing(home: Home) -> Iterator[None]:
    """Another server may be saving a rule at the same moment."""
    folder = os.open(home.folder("rules"), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _rule_files(home: Home) -> list[Path]:
    """The user can ask to have their own passed over, but not an administrator's."""
    files = []
    own = [home.shared / "rules", home.private / "rules"] * home.reads_rules
    for folder in (SYSTEM_FOLDER / "rules", *own):
        with suppress(FileNotFoundError, NotADirectoryError):
            files += [
                folder / name for name in sorted(os.listdir(folder)) if name.endswith(".rules")
            ]
    return files
