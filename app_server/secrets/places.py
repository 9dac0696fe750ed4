"""Where tools keep credentials, and in which format. Pure.

A sandbox hides some of these files, but a command that runs outside it can read them all.
"""

import os
from collections.abc import Iterator, Mapping

from app_server.secrets.formats import (
    Format,
    assignments,
    json_tree,
    properties,
    toml_tree,
    urls,
    words,
    xml_tree,
    yaml_tree,
)

TEMPLATE_WORDS = frozenset({"example", "examples", "sample", "template", "tpl", "tmpl", "dist"})

# From the user's home or from any folder of a project.
IN_A_FOLDER: dict[str, Format] = {
    ".aws/credentials": assignments,
    ".bundle/config": yaml_tree,
    ".bunfig.toml": toml_tree,
    ".cache/huggingface/stored_tokens": assignments,
    ".cargo/config.toml": toml_tree,
    ".cargo/credentials": toml_tree,
    ".cargo/credentials.toml": toml_tree,
    ".composer/auth.json": json_tree,
    ".condarc": yaml_tree,
    ".dev.vars": assignments,
    ".docker/config.json": json_tree,
    ".flaskenv": assignments,
    ".gem/credentials": yaml_tree,
    ".git-credentials": urls,
    ".gitconfig": assignments,
    ".gitmodules": urls,
    ".gradle/gradle.properties": properties,
    ".kube/config": yaml_tree,
    ".m2/settings.xml": xml_tree,
    ".mvn/settings.xml": xml_tree,
    ".my.cnf": assignments,
    ".netrc": words,
    ".npmrc": assignments,
    ".nuget/NuGet/NuGet.Config": xml_tree,
    ".pip/pip.conf": assignments,
    ".pypirc": assignments,
    ".sbt/.credentials": properties,
    ".terraform.d/credentials.tfrc.json": json_tree,
    ".yarnrc": words,
    ".yarnrc.yml": yaml_tree,
    "Library/Application Support/pip/pip.conf": assignments,
    "Library/Application Support/pypoetry/auth.toml": toml_tree,
    "Library/Preferences/pnpm/rc": assignments,
    "NuGet.Config": xml_tree,
    "Pipfile": urls,
    "auth.json": json_tree,
    "bunfig.toml": toml_tree,
    "gradle.properties": properties,
    "local.properties": properties,
    "nuget.config": xml_tree,
    "pip.conf": assignments,
    "pyproject.toml": urls,
    "requirements.txt": urls,
    "uv.toml": toml_tree,
}
# From `$XDG_CONFIG_HOME`.
IN_CONFIG_HOME: dict[str, Format] = {
    "composer/auth.json": json_tree,
    "containers/auth.json": json_tree,
    "gcloud/application_default_credentials.json": json_tree,
    "gh/hosts.yml": yaml_tree,
    "git/config": assignments,
    "git/credentials": urls,
    "go/env": assignments,
    "pdm/config.toml": toml_tree,
    "pip/pip.conf": assignments,
    "pnpm/rc": assignments,
    "pypoetry/auth.toml": toml_tree,
    "uv/uv.toml": toml_tree,
}
# A variable that moves a tool's file, and what follows its value in the file's path.
MOVED_BY: dict[str, tuple[str, Format]] = {
    "AWS_SHARED_CREDENTIALS_FILE": ("", assignments),
    "CARGO_HOME": ("/credentials.toml", toml_tree),
    "DOCKER_CONFIG": ("/config.json", json_tree),
    "GOOGLE_APPLICATION_CREDENTIALS": ("", json_tree),
    "GRADLE_USER_HOME": ("/gradle.properties", properties),
    "NETRC": ("", words),
    "NPM_CONFIG_USERCONFIG": ("", assignments),
    "PIP_CONFIG_FILE": ("", assignments),
    "UV_CONFIG_FILE": ("", toml_tree),
}
SYSTEM_WIDE: dict[str, Format] = {"/etc/pip.conf": assignments, "/etc/uv/uv.toml": toml_tree}


def files_at(path: str) -> Iterator[tuple[str, Format]]:
    """The credential files that this entry of a folder may be, or hold."""
    folder, name = os.path.split(path)
    if _is_env_file(name):
        yield path, assignments
    for place, format in IN_A_FOLDER.items():
        if place.partition("/")[0] == name:
            yield os.path.join(folder, place), format


def files_of_user(variables: Mapping[str, str]) -> dict[str, Format]:
    """Those that are not found by listing the home."""
    config = variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = {f"{config}/{place}": format for place, format in IN_CONFIG_HOME.items()}
    for name, (rest, format) in MOVED_BY.items():
        if start := variables.get(name):
            files[start + rest] = format
    return files | SYSTEM_WIDE


def format_of(path: str) -> Format | None:
    """None unless the file is one that holds credentials."""
    if _is_env_file(os.path.basename(path)):
        return assignments
    places = (IN_A_FOLDER | IN_CONFIG_HOME).items()
    return next((format for place, format in places if path.endswith(f"/{place}")), None)


def is_for_credentials(path: str) -> bool:
    """Whether a secret that nobody knows yet is likely to be typed into this file."""
    return format_of(path) not in (None, urls)


def _is_env_file(name: str) -> bool:
    words = name.lower().replace("-", ".").replace("_", ".").split(".")
    return (name.startswith(".env") or name.endswith(".env")) and TEMPLATE_WORDS.isdisjoint(words)
