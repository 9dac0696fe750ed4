"""The command line of `treadle exec`. Each of Codex's flags is obeyed, or refused by name."""

import argparse
import json
import os
from pathlib import Path
from typing import Literal, get_args

from app_server.cli import VERSION
from app_server.cli.exec.terminal import Colour
from app_server.cli.options import add_config_option
from protocol.policy import SandboxMode

Form = Literal["start", "resume", "fork", "review"]

USAGE = """\
treadle exec [OPTION...] [TASK]
       treadle exec [OPTION...] resume (ID | NAME | --last) [TASK]
       treadle exec [OPTION...] fork (ID | NAME | --last) [TASK]
       treadle exec [OPTION...] review (--uncommitted | --base BRANCH | --commit SHA | TASK)"""

_NO_REMOTE = "it runs a server of its own"
REFUSED = {
    "--dangerously-bypass-hook-trust": "a hook runs only once you have trusted it",
    "--full-auto": "give --sandbox workspace-write",
    "--remote": _NO_REMOTE,
    "--remote-auth-token-env": _NO_REMOTE,
    "--cyber-access-program": "Treadle cannot ask for such a program",
    "--strict-config": "Treadle passes over the config keys that it has no use for",
}
_BYPASS = "--dangerously-bypass-approvals-and-sandbox"
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class Options(argparse.Namespace):
    words: list[str]
    form: Form
    thread: str | None  # The id or name of the thread to resume or fork.
    task: str | None
    resume: str | None
    last: bool
    all: bool
    uncommitted: bool
    base: str | None
    commit: str | None
    title: str | None
    image: list[str]
    output_schema: Path | None
    output_last_message: Path | None
    output: Literal["text", "json", "notifications"]
    color: Colour
    model: str | None
    oss: bool
    local_provider: str | None
    sandbox: SandboxMode | None
    approve_for_me: bool
    bypass: bool
    ask_for_approval: str | None
    search: bool
    cd: Path | None
    add_dir: list[Path]
    worktree: bool
    trust: bool
    skip_git_repo_check: bool
    ephemeral: bool
    profile: str | None
    config: list[str]
    enable: list[str]
    disable: list[str]
    ignore_user_config: bool
    ignore_rules: bool

    @property
    def follows_codex(self) -> bool:
        """These forms come from Codex, so they take its defaults where ours allow more."""
        return self.output == "json" or self.form != "start"

    @property
    def continues(self) -> bool:
        return self.last or self.thread is not None

    @property
    def overrides(self) -> list[str]:
        """All that the options say about config, as `-c` would."""
        overrides = [*self.config]
        overrides += [f"features.{name}=true" for name in self.enable]
        overrides += [f"features.{name}=false" for name in self.disable]
        keys = {
            "profile": self.profile,
            "approval_policy": self.ask_for_approval,
            "web_search": self.search and "live",
        }
        return overrides + [f"{key}={json.dumps(value)}" for key, value in keys.items() if value]


class UsageError(Exception):
    """The arguments cannot be used."""


def parse_options(argv: list[str]) -> Options:
    """Options may stand on either side of a form's name. What follows `--` never names a form."""
    end = argv.index("--") if "--" in argv else len(argv)
    for word in argv[:end]:
        if (name := word.partition("=")[0]) in REFUSED:
            raise UsageError(f"{name} is not supported: {REFUSED[name]}")
    options = _parser().parse_intermixed_args(_one_image_each(argv[:end]), Options())
    words, options.form, options.thread = [*options.words], "start", None
    for form in ("resume", "fork", "review"):
        if options.words[:1] == [form]:
            words, options.form = words[1:], form
    words += argv[end + 1 :]
    if options.form in ("resume", "fork") and not options.last:
        if not words:
            raise UsageError(f"{options.form} needs a thread's id or name, or --last")
        options.thread = words.pop(0)
    if len(words) > 1:
        raise UsageError(f"unexpected argument {words[1]!r}: put the task in quotes")
    options.task = words[0] if words else None
    _check(options)
    if options.resume == "last":
        options.last = True
    elif options.resume is not None:
        options.thread = options.resume
    return options


def _one_image_each(argv: list[str]) -> list[str]:
    """Codex takes `-i a.png b.png`. Only what is plainly another image is not the task."""
    spelled: list[str] = []
    for word in argv:
        follows_image = spelled[-2:-1] in (["-i"], ["--image"])
        if follows_image and word.lower().endswith(_IMAGE_SUFFIXES) and os.path.isfile(word):
            spelled.append("-i")
        spelled.append(word)
    return spelled


def _check(options: Options) -> None:
    form = options.form
    targets = [options.uncommitted, options.base is not None, options.commit is not None]
    faults = {
        f"--resume cannot be combined with {form}": options.resume is not None and form != "start",
        "--worktree needs a new thread: use fork to continue one in a worktree": options.worktree
        and (form == "resume" or options.resume is not None),
        "--last and --all belong to resume and fork": (options.last or options.all)
        and form not in ("resume", "fork"),
        "--uncommitted, --base and --commit belong to review": any(targets) and form != "review",
        "review needs exactly one of --uncommitted, --base, --commit and a task": form == "review"
        and sum([*targets, options.task is not None]) != 1,
        "--title belongs to review --commit": options.title and not options.commit,
        "review takes no --image or --output-schema": form == "review"
        and (options.image or options.output_schema),
        "--trust cannot be combined with --ignore-user-config, since that is where trust is kept": (
            options.trust and options.ignore_user_config
        ),
        "--ask-for-approval cannot be combined with --approve-for-me or --yolo": (
            options.ask_for_approval and (options.approve_for_me or options.bypass)
        ),
        f"--cd: {options.cd} is not a folder": options.cd and not options.cd.is_dir(),
    }
    for message, is_fault in faults.items():
        if is_fault:
            raise UsageError(message)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle exec",
        usage=USAGE,
        description="Run one task. The answer goes to stdout, and the agent's work to stderr. "
        "Piped input is added to the task, and is the task if that is absent or `-`.",
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-V", "--version", action="version", version=VERSION)
    _add_input_and_output(parser)
    _add_rights(parser)
    _add_config(parser)
    _add_threads_and_reviews(parser)
    return parser


def _add_input_and_output(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("input and output")
    add = group.add_argument
    add("-i", "--image", action="append", default=[], metavar="FILE", help="attach an image")
    add("--output-schema", type=Path, metavar="FILE", help="a JSON Schema for the answer")
    add("-o", "--output-last-message", type=Path, metavar="FILE", help="save the answer there")
    add("--color", choices=get_args(Colour), default="auto", help="when to colour stderr")
    one_of = group.add_mutually_exclusive_group()
    for flags, output, summary in (
        (["--json", "--experimental-json"], "json", "print Codex's events, one a line"),
        (["--notifications"], "notifications", "print the server's messages, one a line"),
    ):
        one_of.add_argument(
            *flags, dest="output", action="store_const", const=output, default="text", help=summary
        )


def _add_rights(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("place and rights")
    add = group.add_mutually_exclusive_group().add_argument
    add("-s", "--sandbox", choices=get_args(SandboxMode), help="what commands may touch")
    add("--approve-for-me", action="store_true", help="workspace-write, and a model approves")
    add(_BYPASS, "--yolo", dest="bypass", action="store_true", help="no sandbox, and no questions")
    add = group.add_argument
    add("-a", "--ask-for-approval", metavar="POLICY", help="set `approval_policy`")
    add("--search", action="store_true", help="let the model search the live web")
    add("-C", "--cd", type=Path, metavar="DIR", help="work in this folder")
    add("--worktree", action="store_true", help="work in a new git worktree of this checkout")
    add("--add-dir", action="append", default=[], type=Path, metavar="DIR", help="write there too")
    add("--trust", action="store_true", help="trust this project and its own config, for good")
    add("--skip-git-repo-check", action="store_true", help="run outside a git repository")


def _add_config(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model and config").add_argument
    add("-m", "--model", help="the model to use")
    add("--oss", action="store_true", help="use a local server: `oss_provider`, by default Ollama")
    add("--local-provider", metavar="NAME", help="use this local server")
    add("-p", "--profile", metavar="NAME", help="use this config profile")
    add_config_option(add)
    add("--enable", action="append", default=[], metavar="FEATURE", help="set features.FEATURE")
    add("--disable", action="append", default=[], metavar="FEATURE", help="clear features.FEATURE")
    add("--ignore-user-config", action="store_true", help="do not read your config.toml")
    add("--ignore-rules", action="store_true", help="do not read your or the project's rules")


def _add_threads_and_reviews(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("threads").add_argument
    add("--resume", metavar="ID|last", help="continue a thread, with its own folder and rights")
    add("--last", action="store_true", help="resume or fork this folder's latest thread")
    add("--all", action="store_true", help="look for it, or for a name, in every folder")
    add("--ephemeral", action="store_true", help="store nothing of this run")
    # It labels a thread in Codex's analytics, of which Treadle has none.
    add("--thread-source", help=argparse.SUPPRESS)
    add = parser.add_argument_group("review").add_argument
    add("--uncommitted", action="store_true", help="staged, unstaged and untracked changes")
    add("--base", metavar="BRANCH", help="the changes against this branch")
    add("--commit", metavar="SHA", help="the changes of this commit")
    add("--title", help="that commit's title")
