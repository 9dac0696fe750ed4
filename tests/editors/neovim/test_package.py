"""The plugin as it is shipped: formatting, types, the help file and its install lines."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest

from tests import programs

from .editor import NEWEST, PLUGIN, environment, executable, on_both_versions

pytestmark = pytest.mark.big

HELP = (PLUGIN / "doc" / "treadle.txt").read_text()
IS_INSTALLED = """
    vim.cmd('help treadle-keys')
    assert(vim.fn.expand('%:t') == 'treadle.txt')
    assert(vim.fn.exists(':Treadle') == 2 and require('treadle').status() == '')
"""


def succeeds(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def lua_tools():
    return programs.conda("lua-tools", "stylua=2.5.2", "lua-language-server=3.17.1")


def test_the_lua_is_formatted(lua_tools):
    succeeds(lua_tools / "stylua", "--check", PLUGIN)


def test_the_lua_passes_lint_and_type_checks(lua_tools, tmp_path):
    runtime = executable(NEWEST).parents[1] / "share" / "nvim" / "runtime"
    options = ["--checklevel=Hint", f"--logpath={tmp_path}", f"--metapath={tmp_path}"]
    command = [lua_tools / "lua-language-server", f"--check={PLUGIN}", *options]
    succeeds(*command, env=os.environ | {"VIMRUNTIME": str(runtime)})


def test_the_help_tags_are_current(tmp_path):
    """They are committed, since no package manager makes them for a subfolder."""
    shutil.copy(PLUGIN / "doc" / "treadle.txt", tmp_path)
    succeeds(executable(NEWEST), "--clean", "--headless", "+helptags .", "+quit", cwd=tmp_path)
    assert (PLUGIN / "doc" / "tags").read_text() == (tmp_path / "tags").read_text()


def test_the_help_has_every_subcommand(editor):
    documented = set(re.findall(r"^:(?:\[range\])?Treadle \[?(\w+)", HELP, re.MULTILINE))
    assert documented == set(editor.eval("getcompletion('Treadle ', 'cmdline')"))


def example(introduction, repository):
    """The lines of the help file that follow these words."""
    block = re.search(rf"{introduction}[^>]*>\w+\n(.*?)\n<", HELP, re.DOTALL)[1]
    return textwrap.dedent(block).replace("REPOSITORY", repository.as_uri())


@pytest.fixture
def clone(rig):
    shutil.copytree(PLUGIN, rig.workspace / PLUGIN.name)
    rig.git("add", ".")
    rig.git("commit", "--message", "Add the plugin")
    return rig.workspace


def installs(version, rig, init):
    options = ["--headless", "-u", rig.write(rig.outside / "init.lua", init)]
    check = rig.write(rig.outside / "check.lua", IS_INSTALLED)
    succeeds(executable(version), *options, "-l", check, env=environment(rig), input="")


def test_the_lines_for_the_built_in_package_manager_install_it(rig, clone):
    agree = "vim.fn.confirm = function() return 1 end\n"
    installs(NEWEST, rig, agree + example("With the built-in", clone))


@on_both_versions
def test_the_lines_for_no_package_manager_install_it(version, rig, clone):
    succeeds("sh", "-ec", example("With no package", clone), cwd=clone, env=rig.env)
    installs(version, rig, "")


@on_both_versions
def test_the_spec_for_lazy_loads_it_from_a_clone(version, rig, clone):
    """Like lazy.nvim, this turns plugin loading off and calls `config` with the clone's folder."""
    spec = example("With lazy.nvim", clone)
    installs(version, rig, f"vim.o.loadplugins = false; ({spec}).config({{ dir = [[{clone}]] }})")
