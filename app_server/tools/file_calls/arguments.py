"""The arguments of the file tools, which also take other harnesses' spellings."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, Field, NonNegativeInt, PositiveInt

from app_server.model.items import Frozen


def _spelled(*names: str, **options: Any) -> Any:
    """The first name is the one that the model is shown."""
    return Field(validation_alias=AliasChoices(*names), **options)


def _without_nul(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("it cannot be empty or hold a NUL character")
    return text


_Word = Annotated[str, AfterValidator(_without_nul)]
_PATH_NAMES = ("path", "file_path", "filePath", "file", "filename", "target_file")


class _AboutFile(Frozen):
    path: _Word = _spelled(*_PATH_NAMES)


class ReadArguments(_AboutFile):
    offset: NonNegativeInt | None = Field(None, description="The first line, counted from 1.")
    limit: PositiveInt | None = Field(None, description="How many lines.")


class EditArguments(_AboutFile):
    old_string: str = _spelled(
        "old_string",
        *("oldString", "old_str", "old_text", "oldText"),
        description="The exact text, with its indentation.",
    )
    new_string: str = _spelled("new_string", "newString", "new_str", "new_text", "newText")
    replace_all: bool | None = _spelled("replace_all", "replaceAll", default=None)


class WriteArguments(_AboutFile):
    content: str = _spelled("content", "contents", "text", "file_text")


class GlobArguments(Frozen):
    pattern: _Word = Field(description="Such as *.py or src/**/test_*.ts.")
    path: _Word | None = Field(None, description="Default: the working directory.")


class GrepArguments(Frozen):
    pattern: _Word = _spelled("pattern", "query", "regex")
    path: _Word | None = Field(
        None, description="A file or folder. Default: the working directory."
    )
    glob: _Word | None = _spelled("glob", "include", default=None, description="Such as *.py.")
    ignore_case: bool | None = _spelled("ignore_case", "ignoreCase", "-i", default=None)
    context: NonNegativeInt | None = _spelled(
        "context", "-C", default=None, description="Lines to show around each match."
    )


class CodeArguments(Frozen):
    action: Literal["definition", "references", "type", "symbols", "rename"] = _spelled(
        "action", "operation"
    )
    path: _Word | None = _spelled(
        *_PATH_NAMES, default=None, description="A file in which the symbol occurs."
    )
    symbol: _Word | None = _spelled(
        "symbol", "name", "query", default=None, description="Its name, as written there."
    )
    line: PositiveInt | None = Field(
        None, description="From 1. Needed if the name means several things in the file."
    )
    occurrence: PositiveInt | None = Field(None, description="Which one on that line, from 1.")
    new_name: _Word | None = _spelled("new_name", "newName", default=None)
