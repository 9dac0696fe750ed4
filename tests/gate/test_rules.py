"""Reading command lines, and what rules make of them."""

import random
import subprocess
from pathlib import Path

import pytest

from app_server.errors import ToolError
from app_server.gate.rule_files import parse_rules, save_rule
from app_server.gate.rules import Rules
from app_server.gate.script import read_script
from app_server.home import Home
from app_server.terminals.actions import describe_actions, only_reads
from app_server.tools.commands.heredoc import Patch, find_patch


def rules_in(text, name):
    written, faults = parse_rules(text, Path(name))
    return Rules([each.rule for each in written], faults)


RULES = rules_in(
    """
prefix_rule(pattern=["git", ["status", "push"]], match=["git status"])
prefix_rule(["npm", "test"], "allow")
prefix_rule(pattern=["make"], sandboxed=True)
prefix_rule(pattern=["git", "push", "--force"], decision="forbidden")
prefix_rule(pattern=["git", "commit"], sandboxed=True, git=True)
prefix_rule(pattern=["docker"], decision="prompt")
host_executable(name="git", paths=["/usr/bin/git"])
""",
    "test.rules",
)
RULINGS = {
    "allow": [
        "git status",
        "'git' \"sta\"tus -s HEAD~1 *.py",
        "cd web && CI=1 npm test 2>&1 >/dev/null; git status # why",
        "npm test \\\n  --watch=false",
        "npm test 2>&1 | tail -5",
        "npm test | grep -i -A 3 'not ok' | sort -u | head -n 20 | wc -l",
    ],
    "allow-git": ["git commit -m x", "git status && git commit -am x"],
    "allow-sandboxed": ["make && git commit", "make", "make && git status"],
    None: [
        "",
        "git",
        "git statuses",
        "./git status",
        "git status | sh",
        "git status; tail -5 /etc/shadow",
        "git status | tail '-5 '",
        "git status | grep x /etc/shadow",
        "git status | grep -r x",
        "git status | grep '' /etc/shadow",
        "git status | grep x*",
        "git status | sort -o file",
        "git status | tee file",
        "tail -5",
        "git status &",
        "git status > file",
        "git status $(id)",
        'git status "`id`"',
        "git status $HOME",
        "git status <(id)",
        "git status <<EOF\n$(id)\nEOF",
        "PATH=. git status",
        "1= git status",
        "PATH=.; git status",
        "git() { id; }; git status",
        "(git status)",
        "echo docker",
    ],
    "prompt": [
        "docker ps",
        "git push $flag",
        "$program run",
        "git >/dev/null push --force",
        "git push --for\\\nce",
        "git status\r",
        'git "status"\\ x',
        "git status -\t2>&1",
        "git status 'unclosed",
        "x" * 40_000,
        "env sh " * 90,
    ],
    "forbidden": [
        "git push --force",
        "A=1 /usr/bin/git push '--force' origin",
        "ls && echo $(git push --force)",
        "for i in 1; do git push --force; done",
        "sudo -u me env A=1 git push --force",
        "bash -lc 'cd x; git push --force'",
        "docker ps; git push --force",
    ],
}


@pytest.mark.parametrize(
    ("text", "decision"),
    [(text, decision) for decision, texts in RULINGS.items() for text in texts],
    ids=lambda value: repr(value)[:50],
)
def test_rulings(text, decision):
    assert not RULES.faults
    assert RULES.judge(read_script(text)).decision == decision


def test_what_is_understood_is_what_bash_runs(tmp_path):
    """Bash has no programs here, and records each command that it looks for."""
    pieces = [*"aab   '\"\\;|&#\n\t\r=$(){}<>!~^-é\u00a0", "&&", "''", '""', "\\\n", " a", "2>&1"]
    generator, scripts = random.Random(3), {}
    while len(scripts) < 300:
        text = "a " + "".join(generator.choices(pieces, k=generator.randint(1, 8)))
        script = read_script(text)
        if (
            script.understood
            and "||" not in text
            and all(None not in c.words for c in script.commands)
        ):
            scripts[text] = sorted(command.words for command in script.commands)
    # Line ends are swapped out, so that each record is one write, which a pipeline cannot split.
    driver = r"""
        PATH=/nowhere
        command_not_found_handle() {
            printf -v words '%s\1' "$@"; printf '%s\2' "${words//$'\n'/$'\3'}" >&3
        }
        for text; do eval "$text" 3>&1 >/dev/null; echo END; done
    """
    ran = subprocess.run(["bash", "-c", driver, "-", *scripts], cwd=tmp_path, capture_output=True)
    for (text, expected), log in zip(
        scripts.items(), ran.stdout.decode().split("END\n"), strict=False
    ):
        calls = [each.replace("\3", "\n").split("\1")[:-1] for each in log.split("\2")[:-1]]
        assert sorted(map(tuple, calls)) == expected, text
    assert ran.stdout.count(b"END\n") == len(scripts)


@pytest.mark.parametrize(
    ("text", "wish", "expected"),
    [
        ("cargo test --all", ["cargo", "test"], ["cargo", "test"]),
        ("cargo test --all", [], ["cargo", "test", "--all"]),
        ("cargo test", ["curl"], ["cargo", "test"]),
        ("cd x && CI=1 cargo test", ["cargo"], ["cargo"]),
        ("A=1 cargo test", ["cargo"], ["A=1", "cargo", "test"]),
        ("python3 -m pytest", ["python3", "-m"], ["python3", "-m", "pytest"]),
        ("sudo ls", ["sudo"], ["sudo", "ls"]),
        ("bash", ["bash"], None),
        ("cargo build && curl x", ["cargo"], None),
        ("cargo test > log", ["cargo"], None),
        ("npm install -D x 2>&1 | tail -5", [], ["npm", "install", "-D", "x"]),
        ("npm install -D x 2>&1 | tail -5", ["npm", "install"], ["npm", "install"]),
        ("rm *", [], None),
        ("rm -r build/* x", [], None),
    ],
)
def test_proposed_prefixes(text, wish, expected):
    assert Rules().propose(read_script(text), wish, "outside") == expected


@pytest.mark.parametrize(
    "text",
    ["prefix_rule(", "prefix_rule(pattern=[])", "prefix_rule(pattern=WORDS)", "import os", "\0"],
)
def test_what_cannot_be_read_has_every_command_asked_about(text):
    ruling = rules_in(text, "bad.rules").judge(read_script("ls"))
    assert ruling.decision == "prompt"
    assert "bad.rules:1" in ruling.reason


def test_any_words_are_saved_as_text(tmp_path):
    home, words = Home(tmp_path), ['"])\nprefix_rule(["rm"])#', "it's \\ 😀"]
    path = home.folder("rules") / "default.rules"
    path.write_text("# Edited by hand, with no final newline")
    save_rule(home, Path("/a 'b'"), words, "sandbox")
    [rule] = rules_in(path.read_text(), "saved").rules
    assert (rule.pattern, rule.project, rule.sandboxed) == (words, "/a 'b'", True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sed -n '1,20p' a.py", [("read", "/w/a.py")]),
        ("cd src && head -n 5 a ../b | wc -l", [("read", "/w/src/a"), ("read", "/w/b")]),
        ("nl -ba a | sed -n 3,9p", [("read", "/w/a")]),
        ("rg -n -g '*.py' todo src", [("search", "src")]),
        ("rg --files | head", [("listFiles", None)]),
        ("find src -name '*.py'; ls", [("listFiles", "src"), ("listFiles", None)]),
        ("cat *.py", [("unknown", None)]),
        ("git status", [("unknown", None)]),
        ("cat a && rm a", [("unknown", None)]),
        ("./cat a", [("unknown", None)]),
    ],
)
def test_actions(text, expected):
    actions = describe_actions(text, Path("/w"))
    assert [(action.type, getattr(action, "path", None)) for action in actions] == expected


@pytest.mark.parametrize(
    "text",
    [
        "sed -i s/a/b/ f",
        "sed -n 'w out' f",
        "find . -delete",
        "find . -exec rm {} +",
        "rg --pre=./x a",
        "git diff --output=f",
        "git commit",
        "cat a > b",
        "PATH=. cat a",
    ],
)
def test_a_side_effect_is_never_shown_or_scheduled_as_reading(text):
    assert not only_reads(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("apply_patch <<'EOF'\nP\nEOF\n", Patch("P\n")),
        ('applypatch << "END"\n EOF\n$x\nEND', Patch(" EOF\n$x\n")),
        ("cd 'a b' && apply_patch <<EOF\nP\n", Patch("P\n", "a b")),
        ("cat <<'EOF' | apply_patch\r\nP\r\nEOF\r\n", Patch("P\r\n")),
        ("apply_patch 'P\nQ'", Patch("P\nQ")),
        ("grep apply_patch notes", None),
        ("cat <<'EOF' >notes\napply_patch <<X\nEOF", None),
    ],
)
def test_patches_in_commands(text, expected):
    assert find_patch(text) == expected


@pytest.mark.parametrize(
    "text", ["apply_patch <<EOF\nP\nEOF\npytest", "ls; apply_patch <<EOF\nP\nEOF", "apply_patch <f"]
)
def test_a_patch_mixed_with_commands_is_sent_back(text):
    with pytest.raises(ToolError, match="a call of its own"):
        find_patch(text)
