"""The VS Code extension: its generated types, its own checks, and the package in real VS Code.

The tests themselves are in vscode-client/test/. With TREADLE_TEST_SCREENSHOTS naming a folder, the
browser tests also save each state there, in a light, a dark and a high-contrast theme.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import programs
from tests.embedded import starter_gguf

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
CLIENT = ROOT / "vscode-client"


def test_the_generated_types_are_current(treadle, tmp_path):
    subprocess.run([treadle, "app-server", "generate-ts", "--out", tmp_path], check=True)
    committed = (CLIENT / "src" / "protocol" / "index.ts").read_text()
    stale = committed != (tmp_path / "index.ts").read_text()
    assert not stale, "Run: treadle app-server generate-ts --out vscode-client/src/protocol"


@pytest.mark.big
@pytest.mark.timeout(2400)
def test_the_extension_builds_and_works_in_vs_code(treadle):
    code_server = programs.conda("code-server", "code-server=4.114.0")
    programs.apt("pgrep", "procps")
    environment = os.environ | {
        "PATH": programs.path_with(programs.node()),
        "PYTHONPATH": str(ROOT),
        "TREADLE_TEST_CHROMIUM": programs.apt("chromium", "chromium", "fonts-dejavu-core"),
        "TREADLE_TEST_CODE_SERVER": str(code_server / "code-server"),
        "TREADLE_TEST_EXECUTABLE": treadle,
        "TREADLE_TEST_MCP_SERVER": str(HERE / "desk.py"),
        "TREADLE_TEST_PYTHON": sys.executable,
    }
    # code-server runs without a password, so nothing else may be able to reach it.
    isolated = [*programs.loopback_only(), sys.executable, HERE / "with_model.py"]
    for command in (
        ["npm", "ci", "--no-audit", "--no-fund"],
        ["npm", "run", "check"],
        ["npm", "test"],
        ["npm", "run", "package"],
        [*isolated, "npm", "run", "test:browser"],
    ):
        subprocess.run(command, cwd=CLIENT, env=environment, stdin=subprocess.DEVNULL, check=True)
    # Last, since the test is skipped from here on if the model cannot be downloaded.
    environment |= {
        "TREADLE_TEST_GGUF": str(starter_gguf()),
        "TREADLE_TEST_LLAMA_SERVER": str(
            programs.conda("llama", "llama.cpp=*=cpu*") / "llama-server"
        ),
    }
    command = [*isolated, "npm", "run", "test:llama"]
    subprocess.run(command, cwd=CLIENT, env=environment, stdin=subprocess.DEVNULL, check=True)
