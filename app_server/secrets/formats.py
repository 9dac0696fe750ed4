"""The keys and values in each format of file that holds credentials.

A parser is loaded only once there is a file for it. Each raises `ValueError` for a broken file.
"""

import io
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

Pairs = Iterable[tuple[str, str]]
Format = Callable[[str], Pairs]

_COMMENT_MARK = re.compile(r"^[ \t]*[#;]+", re.MULTILINE)


def assignments(text: str) -> Pairs:
    """Lines of `key = value`, as in `.env` and INI files. Old keys are often left in comments."""
    from dotenv.parser import parse_stream

    for version in dict.fromkeys([text, _COMMENT_MARK.sub("", text)]):
        bindings = parse_stream(io.StringIO(version))
        yield from ((each.key, each.value) for each in bindings if each.key and each.value)


def properties(text: str) -> Pairs:
    import configparser

    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_file(["[all]", *map(str.strip, text.splitlines())])
    except configparser.Error as error:
        raise ValueError from error
    return [(key, value) for key, value in parser["all"].items() if value]


def words(text: str) -> Pairs:
    """A key, a space and a value, as in `.netrc` and the first Yarn's `.yarnrc`."""
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    return pairwise(shlex.split("\n".join(lines)))


def urls(text: str) -> Pairs:
    """Nothing but URLs, which are looked for in every file."""
    return ()


def json_tree(text: str) -> Pairs:
    return leaves(json.loads(text))


def toml_tree(text: str) -> Pairs:
    return leaves(tomllib.loads(text))


def yaml_tree(text: str) -> Pairs:
    import yaml

    try:
        return leaves(yaml.load(text, yaml.BaseLoader))  # It makes only strings, lists and tables.
    except yaml.YAMLError as error:
        raise ValueError from error


def xml_tree(text: str) -> Pairs:
    """Maven's `<password>x</password>`, and NuGet's `<add key="Password" value="x"/>`."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError from error
    for element in root.iter():
        yield element.tag.rpartition("}")[2], element.text or ""
        yield element.get("key", ""), element.get("value", "")
        yield element.findtext("{*}name", ""), element.findtext("{*}value", "")


def leaves(tree: object) -> Iterator[tuple[str, str]]:
    """Each string with its key. Composer has a table `github-oauth` whose keys are hosts."""
    queue: list[tuple[str, object]] = [("", tree)]
    seen = set()  # YAML can repeat a part of itself without end.
    for key, node in queue:
        if isinstance(node, str):
            yield key, node
        elif id(node) not in seen:
            seen.add(id(node))
            if isinstance(node, list):
                queue += [(key, each) for each in node]
            elif isinstance(node, dict):
                by_host = key.endswith(("-oauth", "-token", "bearer"))
                queue += [(f"{k}.token" if by_host else str(k), v) for k, v in node.items()]
