"""How models and providers differ, as data.

The model's name picks a record. What is known of the server narrows it, and so does anything that
the server has refused. Config has the last word.
"""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from app_server.config.hosted import Changes as Changes
from app_server.config.hosted import ChangesByModel
from app_server.config.providers import Price

ServerKind = Literal["llama.cpp", "ollama", "lmstudio", "vllm"]

DEFAULT_WINDOW = 128_000
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
NO_EFFORT = "default"  # What clients are told, and may send, where no effort is asked for.
_EFFORT_RANKS = {effort: rank for rank, effort in enumerate((*EFFORTS, "ultra"))}


class Dialect(NamedTuple):
    """The defaults suit an unknown model."""

    window: int = DEFAULT_WINDOW
    max_output: int | None = None  # In tokens. If it is not known, the provider chooses.
    shell: Literal["exec_command", "shell"] = "shell"
    editing: Literal["apply_patch", "edit"] = "edit"  # With "edit" come `read`, `write` and search.
    custom_tools: bool = False
    optional_arguments: bool = True  # Otherwise a tool is offered with only its required ones.
    guided: bool | None = None  # See `is_guided`.
    web_search: bool = False
    images: bool = True
    developer_role: bool = True  # Otherwise developer messages are sent as the user's.
    prefill: bool = True  # Whether a request may end with the model's own words.
    reasoning: bool = True  # Whether an effort or a summary may be asked for.
    efforts: tuple[str, ...] = ()  # The efforts to offer, where they are known.
    other_efforts: bool = False  # Whether an effort that is not among them is sent as it is.
    default_effort: str = "medium"
    replay_reasoning: bool = True
    think_tags: bool = True  # Whether an answer may open with its reasoning, in `<think>`.
    # Where an output schema goes. In the instructions, nothing enforces it.
    schema_member: Literal["text.format", "response_format", "instructions"] = "text.format"
    omit: frozenset[str] = frozenset()  # Request members to leave out, such as `text.verbosity`.
    extra_members: Mapping[str, Any] = {}  # Request members to add, named in the same way.
    price: Price | None = None
    reports_cost: bool = False  # Whether `usage.cost` is the request's price in US dollars.
    truncates: bool = False  # The server cuts a prompt that is too long, and does not say so.
    keep_alive: bool = True
    may_judge: bool = True  # Whether the model may judge an approval.

    # The Responses API.
    tool_namespace: str | None = None  # Our tools are offered inside this one namespace.
    default_summary: str | None = None
    reasoning_context: str | None = None  # How much earlier reasoning the model is to be shown.
    remote_compaction: bool = True  # Whether the provider's own compaction is worth a try.
    leading_instructions: bool = False  # They go in a first developer message.
    configuration_updates: bool = False  # A new effort or output format is appended as an item.
    verbatim_items: bool = False  # Output items go back as they came, with their ids.

    # Chat Completions.
    unknown_members: bool = True  # Those of a message or a call go back to their provider.
    reasoned_calls: bool = False  # Every assistant message must come with some reasoning.
    signed_calls: bool = False  # A message's first call must have Gemini's thought signature.
    user_after_tool: bool = True  # Otherwise an assistant message must stand between the two.
    nine_character_ids: bool = False  # A call's id must be exactly nine letters or digits.
    effort_member: str = "reasoning_effort"
    cache_key_member: str | None = None
    finish_reasons: frozenset[str] = frozenset()  # This server's own words for a whole answer.

    # Anthropic's Messages API.
    thinking: Literal["adaptive", "budget", "unasked"] = "unasked"
    cache_marks: bool = True
    extra_tool_members: Mapping[str, Any] = {}

    @property
    def lean(self) -> bool:
        """Whether the window is so small that instructions and tools must be few and short."""
        return self.window <= 32_768

    @property
    def is_guided(self) -> bool:
        """Whether it gets the help that a small model needs. Such models have small windows."""
        return self.editing == "edit" and (self.lean if self.guided is None else self.guided)

    @property
    def output_limit(self) -> int:
        """The most bytes of one tool's output that the model is shown."""
        return min(40_000, self.window // 2)

    @property
    def answer_tokens(self) -> int | None:
        """The longest answer to ask for. Providers count it against the window."""
        return self.max_output and min(self.max_output, self.window // 4)

    @property
    def takes_effort(self) -> bool:
        return self.reasoning and self.omit.isdisjoint(("reasoning.effort", "reasoning_effort"))

    def effort(self, wanted: str | None) -> str | None:
        """The effort to send: the nearest that the model has, and the higher of two as near."""
        if not self.takes_effort:
            return None
        if wanted is None or wanted == NO_EFFORT:
            return self._nearest_effort(self.default_effort) if self.efforts else None
        return wanted if self.other_efforts else self._nearest_effort(wanted)

    def _nearest_effort(self, wanted: str) -> str:
        if wanted not in _EFFORT_RANKS:
            return wanted
        offered = [effort for effort in reversed(EFFORTS) if effort in self.efforts]
        rank = _EFFORT_RANKS[wanted]
        return min(offered, key=lambda effort: abs(_EFFORT_RANKS[effort] - rank), default=wanted)


_EFFORTS = ("low", "medium", "high")
_PATCHING = Dialect(editing="apply_patch")
_GPT_4 = _PATCHING._replace(reasoning=False, think_tags=False)
_O_SERIES = _PATCHING._replace(
    window=200_000, efforts=_EFFORTS, default_summary="auto", think_tags=False
)
_GPT_5 = _O_SERIES._replace(
    window=272_000, shell="exec_command", custom_tools=True, web_search=True, other_efforts=True
)
_GPT_5_2 = _GPT_5._replace(efforts=(*_EFFORTS, "xhigh"))
_GPT_5_6 = _GPT_5._replace(efforts=(*_EFFORTS, "xhigh", "max"))
_GPT_6 = _GPT_5_6._replace(
    leading_instructions=True,
    configuration_updates=True,
    verbatim_items=True,
    reasoning_context="all_turns",
)
_GPT_6_2 = _GPT_6._replace(other_efforts=False)

# Models that only their maker's service runs, so that there is nothing to ask a server about.
# The first pattern that matches wins.
_HOSTED: tuple[tuple[str, Dialect], ...] = (
    ("gpt-*-chat*", _GPT_4),
    ("gpt-5-pro*", _GPT_5._replace(efforts=("high",))),
    ("gpt-5.[6-9]*", _GPT_5_6),
    ("gpt-5.[2-5]*", _GPT_5_2),
    ("gpt-5*", _GPT_5),
    ("gpt-6.[2-9]*", _GPT_6_2),
    ("gpt-6*", _GPT_6),
    ("gpt-[7-9]*", _GPT_6_2),
    ("gpt-4.1*", _GPT_4._replace(window=1_000_000)),
    ("gpt-4o*", _GPT_4),
    ("o[34]", _O_SERIES),
    ("o[34]-*", _O_SERIES),
)
_OPEN: tuple[tuple[str, Dialect], ...] = (
    ("gpt-oss*", _PATCHING._replace(window=131_072, images=False, efforts=_EFFORTS)),
    # It fills in every argument that it is shown, with invented paths and needless escalations.
    ("*granite*350m*", Dialect(window=32_768, images=False, optional_arguments=False)),
    # Qwen's chat templates refuse a system or developer message that is not the first.
    ("*qwen*", Dialect(developer_role=False)),
)

FUNCTIONS_ONLY: Changes = {"custom_tools": False, "web_search": False, "remote_compaction": False}
NOT_RESPONSES: Changes = {**FUNCTIONS_ONLY, "configuration_updates": False}
SERVERS: Mapping[ServerKind, Changes] = {
    # It may drop a connection that is used again just after a stream.
    "llama.cpp": {**FUNCTIONS_ONLY, "schema_member": "response_format", "keep_alive": False},
    # It hands roles to the model's template, which skips those that it does not know.
    "ollama": {**FUNCTIONS_ONLY, "developer_role": False, "truncates": True},
    "lmstudio": {**FUNCTIONS_ONLY, "truncates": True},
    "vllm": FUNCTIONS_ONLY,
}
CHATGPT_PLAN: Changes = {
    "tool_namespace": "treadle",
    "remote_compaction": False,
    "configuration_updates": False,
}
EMBEDDED: Changes = {**SERVERS["llama.cpp"], "images": False, "may_judge": False}


def is_hosted(model: str) -> bool:
    return _match(model, _HOSTED) is not None


def dialect_for(model: str, layers: Iterable[Changes] = ()) -> Dialect:
    """The record for this name, with each layer of changes applied in turn."""
    dialect = _match(model, _HOSTED + _OPEN) or Dialect()
    for changes in layers:
        dialect = dialect._replace(**changes)
    return dialect


def changes_for(model: str, by_model: ChangesByModel) -> list[Changes]:
    return [changes for pattern, changes in by_model if fnmatchcase(model.lower(), pattern)]


def _match(model: str, records: Iterable[tuple[str, Dialect]]) -> Dialect | None:
    name = model.rpartition("/")[2].lower()  # Gateways put the maker's name in front.
    return next((record for pattern, record in records if fnmatchcase(name, pattern)), None)
