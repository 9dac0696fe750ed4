"""Treadle as a new user gets it: installed outside the checkout, with no config and no key."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.embedded import place_starter, starter_gguf
from tests.model.real import assert_second_request_was_cached, read_the_note

pytestmark = [pytest.mark.big, pytest.mark.timeout(1800)]

CHECKOUT = Path(__file__).parents[2]


def install(rig, requirement):
    """The path of `treadle` in a new virtual environment."""
    environment = rig.outside / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin" / "python"]
    options = ["--quiet", "--no-compile", "--constraint", CHECKOUT / "constraints.txt"]
    subprocess.run([*pip, "install", *options, requirement], cwd=rig.outside, check=True)
    (rig.home / "config.toml").unlink()
    return environment / "bin" / "treadle"


def test_from_a_wheel_with_the_first_download(rig):
    starter_gguf()  # Skips if the model cannot be had here.
    build = [sys.executable, "-m", "build", "--outdir", rig.outside, CHECKOUT]
    subprocess.run(build, cwd=rig.outside, check=True)
    (wheel,) = rig.outside.glob("*.whl")
    usages, stderr = read_the_note(rig, install(rig, f"{wheel}[local]"))
    assert_second_request_was_cached(usages)
    assert "embedded model" in stderr
    assert "Downloading ibm-granite" in stderr
    assert list(rig.home.rglob("*.safetensors")) == []


def test_from_a_git_url(rig):
    place_starter(rig.home)
    treadle = install(rig, f"treadle[local] @ git+{CHECKOUT.as_uri()}")
    usages, stderr = read_the_note(rig, treadle)
    assert_second_request_was_cached(usages)
    assert "Downloading" not in stderr
