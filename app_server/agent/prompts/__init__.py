"""The texts that we send to models, kept as Markdown beside this file."""

from functools import cache
from pathlib import Path
from string import Template


def prompt(name: str, /, **values: object) -> str:
    """The named text with each `$place` filled. What is filled in is not searched for places."""
    return _template(name).substitute(values)


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{text}\n</{tag}>"


@cache
def _template(name: str) -> Template:
    return Template(Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8").strip())
