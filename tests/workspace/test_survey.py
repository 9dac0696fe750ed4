"""A survey that is kept up to date finds what a new one finds."""

import random
import shutil
from contextlib import suppress

import anyio
import pytest

from app_server.scope import Scope
from app_server.workspace.survey import Found, Surveys
from tests.repeats import first_or_all


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


async def survey(root):
    async with Scope().running() as scope:
        return await Surveys(scope).of(str(root))


def test_what_is_found(tmp_path):
    make(tmp_path, ".git/HEAD", "a/.git", "a/b/.env.local", "node_modules/x/.env", "a/environment")
    make(tmp_path, "v/pyvenv.cfg", "v/lib/.env", "bare/HEAD", "bare/objects/x", "bare/refs/x")
    (tmp_path / "link").symlink_to("a")
    expected = [".git", "a/.git", "bare"], ["a/b/.env.local"], ["v"]
    assert anyio.run(survey, tmp_path) == Found(
        *(tuple(str(tmp_path / name) for name in names) for names in expected)
    )


@pytest.mark.parametrize("seed", first_or_all(range(5)))
def test_random_changes(tmp_path, seed):
    chance = random.Random(seed)

    def folder():
        return tmp_path.joinpath(*chance.choices("abc", k=chance.randint(1, 3)))

    changes = [
        lambda: make(folder(), chance.choice([".env", ".git/HEAD", "plain"])),
        lambda: shutil.rmtree(folder()),
        lambda: folder().rename(folder()),
    ]

    async def run():
        async with Scope().running() as scope:
            kept = Surveys(scope)
            for _ in range(60):
                for change in chance.choices(changes, weights=[3, 1, 1], k=3):
                    with suppress(OSError):
                        change()
                assert await kept.of(str(tmp_path)) == await survey(tmp_path)

    anyio.run(run)
