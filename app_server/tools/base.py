"""What a tool is, what it sees of the turn that calls it, and what it gives back."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic_core import from_json

from app_server.config.schema import Config
from app_server.errors import ToolError
from app_server.gate.gate import Gate
from app_server.model.dialects import Dialect
from app_server.model.items import Call, FunctionSpec, ModelItem, Part, Text, ToolSpec
from app_server.services.turn import TurnServices
from app_server.settings import Settings
from app_server.tools.schemas import schema_of
from protocol.base import explain
from protocol.turns import PlanStep

Arguments = TypeVar("Arguments", bound=BaseModel)

# A toolset is restricted by kind. "mcp_write" is any MCP tool that is not marked read-only.
ToolKind = Literal[
    "shell", "edit", "view", "plan", "question", "client", "mcp", "mcp_write", "agents", "goal"
]
# Other harnesses' arguments that only explain a change to files, or ask for what is done anyway.
_REMARKS = frozenset(
    {"comment", "description", "explanation", "instruction", "instructions", "justification"}
    | {"line_count", "purpose", "reason", "summary", "thought", "title"}
)
_AS_DONE_ANYWAY: Mapping[str, object] = {
    "append": False,
    "create_dirs": True,
    "dry_run": False,
    "encoding": "utf-8",
    "expected_replacements": 1,
    "mode": "w",
    "overwrite": True,
}


class ToolContext(NamedTuple):
    turn: TurnServices
    gate: Gate  # Every side effect goes inside `gate.admit`, which knows the live policy.
    settings: Settings  # As the model was told them when it made the call.
    config: Config
    dialect: Dialect
    offered: Sequence[ToolSpec]  # The tools in the conversation's requests.
    withheld: frozenset[ToolKind]
    transcript: Callable[[], Sequence[ModelItem]]  # What the model has seen so far.
    set_plan: Callable[[list[PlanStep], str | None], None]
    # For a tool whose arguments do not say what it will change. It tells hooks each file's text
    # before and after, and gets `ToolError` if one objects.
    propose_edits: Callable[[Mapping[Path, tuple[str, str]]], Awaitable[None]] | None = None


class ToolResult(NamedTuple):
    parts: list[Part]
    failed: bool = False  # A tool may also fail by raising `ToolError`.
    changed_nothing: bool = False  # For certain, though its tool can change things.


def text_result(text: str, *, failed: bool = False) -> ToolResult:
    return ToolResult([Text(text=text)], failed)


def without_arguments(spec: FunctionSpec, names: Collection[str]) -> FunctionSpec:
    shown = {k: v for k, v in spec.parameters["properties"].items() if k not in names}
    return spec.model_copy(update={"parameters": spec.parameters | {"properties": shown}})


@dataclass(frozen=True)
class Tool(Generic[Arguments]):
    name: str
    kind: ToolKind
    description: str
    arguments: type[Arguments]  # The schema that the model is shown is derived from this.
    run: Callable[[ToolContext, str, Arguments], Awaitable[ToolResult]]  # Gets the call's id too.
    offered: Callable[[Dialect], bool] = lambda dialect: True
    applies: Callable[[ToolContext], bool] = lambda context: True  # To the thread's project.
    # Whether this call may run beside its neighbours in the same response.
    parallel: Callable[[ToolContext, Arguments], bool] = lambda context, arguments: False
    adapt: Callable[[FunctionSpec, Dialect], ToolSpec] = lambda spec, dialect: spec
    # Other harnesses' names for it, in lower case. A client's tool of such a name comes first.
    aliases: tuple[str, ...] = ()
    raw_argument: str | None = None  # The argument that takes the whole input, if that is not JSON.
    # Whether this call changes files, for a tool whose kind is not "edit".
    edits: Callable[[Arguments], bool] = lambda arguments: False
    # The arguments that it knows, but whose values in this call it does not act on.
    unheeded: Callable[[Arguments], list[str]] = lambda arguments: []

    def spec(self, dialect: Dialect) -> ToolSpec:
        schema = schema_of(self.arguments)
        plain = FunctionSpec(name=self.name, description=self.description, parameters=schema)
        return self.adapt(plain, dialect)

    def parse(self, call: Call) -> Arguments:
        try:
            # Some providers turn one form of call into the other, so the text itself decides.
            if self.raw_argument and not call.arguments.lstrip().startswith("{"):
                return self.arguments.model_validate({self.raw_argument: call.arguments})
            return self.arguments.model_validate_json(call.arguments.strip() or "{}")
        except ValidationError as error:
            raise ToolError(f"Invalid arguments for {call.name}: {explain(error)}") from None

    def unused_arguments(self, call: Call, arguments: Arguments) -> list[str]:
        """Raises if the call would change files, and one of them may have asked for otherwise."""
        unknown = self._unknown_arguments(call)
        weighty = [
            name
            for name, value in unknown.items()
            if name not in _REMARKS and _AS_DONE_ANYWAY.get(name) != value
        ]
        if weighty and (self.kind == "edit" or self.edits(arguments)):
            raise ToolError(
                f"{call.name} cannot honour these arguments: {', '.join(weighty)[:200]}. No file "
                "was changed. If they matter, use another tool. If not, call it without them."
            )
        return [*unknown, *self.unheeded(arguments)]

    def _unknown_arguments(self, call: Call) -> dict[str, object]:
        """Those of a call that `parse` has accepted. A second spelling counts if it disagrees."""
        is_json = call.arguments.lstrip().startswith("{")
        if self.kind in ("client", "mcp", "mcp_write") or not is_json:
            return {}
        given: dict[str, object] = from_json(call.arguments)
        for name, field in self.arguments.model_fields.items():
            alias = field.validation_alias
            spellings = alias.choices if isinstance(alias, AliasChoices) else [alias or name]
            used = next((given[str(each)] for each in spellings if str(each) in given), None)
            given = {k: v for k, v in given.items() if k not in spellings or v != used}
        return {name: value for name, value in given.items() if value is not None}
