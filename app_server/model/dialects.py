"""How models and providers differ, as data.

The model's name picks a record. What is known of the server narrows it, and so does anything that
the server has refused. Config has the last word.
"""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

ServerKind = Literal["llama.cpp", "ollama", "lmstudio", "vllm"]
Changes = Mapping[str, Any]  # New values for members of `Dialect`.


class Dialect(NamedTuple):
    """The defaults suit an unknown model."""

    window: int = 128_000
    shell: Literal["exec_command", "shell"] = "shell"
    custom_tools: bool = False
    optional_arguments: bool = True  # Otherwise a tool is offered with only its required ones.
    web_search: bool = False
    images: bool = True
    tool_namespace: str | None = None  # Our tools are offered inside this one namespace.
    developer_role: bool = True  # Otherwise developer messages are sent as the user's.
    reasoning: bool = True  # Whether an effort or a summary may be asked for.
    efforts: tuple[str, ...] = ()  # The efforts to offer, where they are known.
    default_summary: str | None = None
    replay_reasoning: bool = True
    reasoned_calls: bool = False  # Over Chat Completions, a call must come with some reasoning.
    remote_compaction: bool = True  # Whether `/responses/compact` is worth a try.
    schema_member: Literal["text.format", "response_format"] = "text.format"
    omit: frozenset[str] = frozenset()  # Request members to leave out, such as `text.verbosity`.
    truncates: bool = False  # The server cuts a prompt that is too long, and does not say so.
    keep_alive: bool = True
    may_judge: bool = True  # Whether the model may judge an approval.

    @property
    def lean(self) -> bool:
        """Whether the window is so small that instructions and tools must be few and short."""
        return self.window <= 32_768

    @property
    def output_limit(self) -> int:
        """The most bytes of one tool's output that the model is shown."""
        return min(40_000, self.window // 2)


_EFFORTS = ("low", "medium", "high")
_GPT_5 = Dialect(
    window=272_000,
    shell="exec_command",
    custom_tools=True,
    web_search=True,
    efforts=_EFFORTS,
    default_summary="auto",
)

# Models that only their maker's service runs, so that there is nothing to ask a server about.
# The first pattern that matches wins.
_HOSTED: tuple[tuple[str, Dialect], ...] = (
    ("gpt-*-chat*", Dialect(reasoning=False)),
    ("gpt-5.[2-9]*", _GPT_5._replace(efforts=(*_EFFORTS, "xhigh"))),
    ("gpt-5*", _GPT_5),
    ("gpt-[6-9]*", _GPT_5._replace(efforts=(*_EFFORTS, "xhigh"))),
    ("gpt-4.1*", Dialect(window=1_000_000, reasoning=False)),
    ("gpt-4o*", Dialect(reasoning=False)),
    ("o[34]", Dialect(window=200_000, efforts=_EFFORTS, default_summary="auto")),
    ("o[34]-*", Dialect(window=200_000, efforts=_EFFORTS, default_summary="auto")),
)
_OPEN: tuple[tuple[str, Dialect], ...] = (
    ("gpt-oss*", Dialect(window=131_072, images=False, efforts=_EFFORTS)),
    # It fills in every argument that it is shown, with invented paths and needless escalations.
    ("*granite*350m*", Dialect(window=32_768, images=False, optional_arguments=False)),
    # Qwen's chat templates refuse a system or developer message that is not the first.
    ("*qwen*", Dialect(developer_role=False)),
)

FUNCTIONS_ONLY: Changes = {"custom_tools": False, "web_search": False, "remote_compaction": False}
SERVERS: Mapping[ServerKind, Changes] = {
    # It may drop a connection that is used again just after a stream.
    "llama.cpp": {**FUNCTIONS_ONLY, "schema_member": "response_format", "keep_alive": False},
    # It hands roles to the model's template, which skips those that it does not know.
    "ollama": {**FUNCTIONS_ONLY, "developer_role": False, "truncates": True},
    "lmstudio": {**FUNCTIONS_ONLY, "truncates": True},
    "vllm": FUNCTIONS_ONLY,
}
CHATGPT_PLAN: Changes = {"tool_namespace": "treadle", "remote_compaction": False}
EMBEDDED: Changes = {**SERVERS["llama.cpp"], "images": False, "may_judge": False}


def is_hosted(model: str) -> bool:
    return _match(model, _HOSTED) is not None


def dialect_for(model: str, layers: Iterable[Changes] = ()) -> Dialect:
    """The record for this name, with each layer of changes applied in turn."""
    dialect = _match(model, _HOSTED + _OPEN) or Dialect()
    for changes in layers:
        dialect = dialect._replace(**changes)
    return dialect


def _match(model: str, records: Iterable[tuple[str, Dialect]]) -> Dialect | None:
    name = model.rpartition("/")[2].lower()  # Gateways put the maker's name in front.
    return next((record for pattern, record in records if fnmatchcase(name, pattern)), None)
