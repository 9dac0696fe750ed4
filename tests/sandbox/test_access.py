"""The path rules, and the Seatbelt profile that is built from them."""

import re
from pathlib import Path

import pytest

from app_server.home import Home
from app_server.processes.child import Launch
from app_server.sandbox import seatbelt
from app_server.sandbox.access import Access, access_for
from protocol.policy import DangerFullAccess, ReadOnly, WorkspaceWrite

MODES = {
    "file": "write",
    "new/folder/file": "write",
    ".gitignore": "write",
    "../extra/file": "write",
    "../work-other/file": "read",
    "out/file": "read",
    "out/../work/file": "write",
    "dangling": "read",
    ".git/config": "read",
    ".GIT/config": "read",
    "nested/.git/hooks/x": "read",
    ".codex/config.toml": "read",
    "../home/skills/a/SKILL.md": "read",
    "../home/auth.json": "hidden",
    "../home/treadle/rules/default.rules": "hidden",
    "../user/.ssh/id_rsa": "hidden",
    "../dotfiles/netrc": "hidden",
    "keys/id_rsa": "hidden",
}


@pytest.fixture
def access(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for folder in ("work/.git", "work-other", "user/.ssh", "dotfiles"):
        (tmp_path / folder).mkdir(parents=True)
    links = {
        "work/out": "../work-other",
        "work/dangling": "../work-other/absent",
        "work/keys": "../user/.ssh",
        "user/.netrc": "../dotfiles/netrc",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    return lambda policy: access_for(policy, tmp_path / "work", Home(tmp_path / "home"))


def modes(access):
    names = {(True, True): "write", (True, False): "read", (False, False): "hidden"}
    return {
        path: names[access.can_read(Path(path)), access.can_write(Path(path))] for path in MODES
    }


def test_each_policy(access, tmp_path):
    roots = [f"/{tmp_path}//extra/"]
    policy = WorkspaceWrite(
        writable_roots=roots, exclude_slash_tmp=True, exclude_tmpdir_env_var=True
    )
    assert modes(access(policy)) == MODES
    assert modes(access(ReadOnly())) == {p: m.replace("write", "read") for p, m in MODES.items()}
    assert set(modes(access(DangerFullAccess())).values()) == {"write"}


def seatbelt_parts(network):
    work = '/Users/me/a") (allow default'
    rules = {"/": "read", f"{work}/b/.git": "read", work: "write", "/Users/me/.ssh": "hidden"}
    launch = Launch(["-ls"], Path(work), {})
    program, _, profile, *rest = seatbelt.wrap(launch, Access(rules, Path(work), network)).argv
    assert (program, rest[-2:]) == ("/usr/bin/sandbox-exec", ["--", "-ls"])
    paths = dict(each.removeprefix("-D").split("=", 1) for each in rest[:-2])
    return profile, {name: path.replace(work, "WORK") for name, path in paths.items()}


def test_the_seatbelt_profile_orders_its_rules_and_holds_no_path():
    profile, paths = seatbelt_parts(network=False)
    assert profile.startswith("(version 1)\n(deny default)\n")
    assert profile.count("(") == profile.count(")")
    assert "/Users" not in profile
    clauses = re.findall(r'\((\w+ [\w* -]+) \(\w+ \(param "(\w+)"', profile)
    assert [(rule, paths[name]) for rule, name in clauses] == [
        ("allow file-read*", "/"),
        ("deny file-write*", "/"),
        ("deny file-read* file-write*", "/Users/me/.ssh"),
        ("allow file-read* file-write*", "WORK"),
        ("allow file-read*", "WORK/b/.git"),
        ("deny file-write*", "WORK/b/.git"),
        ("deny file-write-unlink", "WORK"),
        ("deny file-write-unlink", "WORK/b"),
    ]


def test_the_seatbelt_profile_opens_the_network_only_when_asked():
    assert '"*:*"' not in seatbelt_parts(network=False)[0]
    assert '(remote ip "*:*")' in seatbelt_parts(network=True)[0]
