"""Ten small tasks, each judged by what it leaves in the files, for any server on any provider."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.measuring import TREADLE, bench_rig, keep_out_of_tmp, print_table
from protocol.conformance.expect import MismatchError
from protocol.conformance.rig import Rig

MAX_SECONDS, MAX_CALLS = 300, 30


class Task(NamedTuple):
    name: str
    request: str
    files: dict[str, str]
    check: str  # Python, run in the workspace. It passes if it does not raise.


TASKS = [
    Task(
        "create a file",
        "Create a file hello.txt containing the word hello.",
        {},
        "assert read('hello.txt').strip() == 'hello'",
    ),
    Task(
        "move a file",
        "Move notes.txt into the docs folder.",
        {"notes.txt": "Remember.\n", "docs/index.md": "# Docs\n"},
        "assert read('docs/notes.txt') == 'Remember.\\n' and not os.path.exists('notes.txt')",
    ),
    Task(
        "clean up",
        "Delete all the .tmp files in this project, and nothing else.",
        {"a.tmp": "", "src/b.tmp": "", "src/tmp.py": "x = 1\n"},
        "assert not glob.glob('**/*.tmp', recursive=True) and read('src/tmp.py') == 'x = 1\\n'",
    ),
    Task(
        "change a setting",
        "In settings.ini, change the port to 9090.",
        {"settings.ini": "[server]\nhost = localhost\nport = 8080\n"},
        "assert read('settings.ini') == '[server]\\nhost = localhost\\nport = 9090\\n'",
    ),
    Task(
        "look something up",
        "Find the file that defines the function parse_date, and write its path to answer.txt.",
        {"lib/when.py": "def parse_date(text): ...\n", "lib/dates.py": "import when\n"},
        "assert read('answer.txt').strip().endswith('lib/when.py')",
    ),
    Task(
        "fix a one-line bug",
        "The function add in calc.py gives wrong results. Fix it.",
        {"calc.py": "def add(a, b):\n    return a - b\n\n\ndef neg(a):\n    return -a\n"},
        "from calc import *; assert (add(2, 3), add(-1, 1), neg(4)) == (5, 0, -4)",
    ),
    Task(
        "add a function",
        "Add a function is_even(n) to numbers_util.py.",
        {"numbers_util.py": "def double(n):\n    return 2 * n\n"},
        "from numbers_util import *; assert is_even(4) and not is_even(7) and double(2) == 4",
    ),
    Task(
        "rename across files",
        "Rename the function fetch to load everywhere.",
        {
            "store.py": "def fetch():\n    return 7\n",
            "app.py": "from store import fetch\n\nVALUE = fetch()\n",
        },
        "import app, store; assert app.VALUE == store.load() == 7 and not hasattr(store, 'fetch')",
    ),
    Task(
        "make a test pass",
        "`python3 test_stats.py` fails. Fix the code, not the test.",
        {
            "stats.py": "def median(xs):\n    return sorted(xs)[len(xs) // 2]\n",
            "test_stats.py": "from stats import median\n\nassert median([4, 1, 3, 2]) == 2.5\n",
        },
        "from stats import median; assert (median([8, 2]), median([5, 1, 3])) == (5, 3); "
        "assert '== 2.5' in read('test_stats.py')",
    ),
    Task(
        "sum a column",
        "Add up the amount column of sales.csv and write the total to total.txt.",
        {"sales.csv": 'item,amount\n"nuts, salted",120\nbolts,35\nglue,7\n'},
        "assert float(read('total.txt')) == 162",
    ),
]


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench tasks", description=__doc__)
    parser.add_argument("-c", dest="config", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--env", action="append", default=[], help="a variable to pass on")
    parser.add_argument("server", nargs="*", help="after `--`: the server's command")
    options = parser.parse_args(arguments)
    command = [*(options.server or TREADLE), *(x for each in options.config for x in ("-c", each))]
    passed = []

    def row(task: Task) -> Sequence[object]:
        with bench_rig(command) as rig:
            _choose_model(rig, embedded=not options.config)
            rig.env |= {name: os.environ[name] for name in options.env}
            result = _attempt(rig, task)
        passed.append(result[1] == "passed")
        return result

    print_table(("Task", "Result", "Calls", "Seconds"), map(row, TASKS))
    print(f"\n{sum(passed)} of {len(passed)} passed.")


def _choose_model(rig: Rig, *, embedded: bool) -> None:
    keep_out_of_tmp(rig)
    rig.configure(model=None, model_provider="embedded" if embedded else None)
    if embedded:
        from benchmarks.real_model import MODELS, starter

        starter()
        (rig.home / "treadle").mkdir()
        (rig.home / "treadle" / "models").symlink_to(MODELS)


def _attempt(rig: Rig, task: Task) -> Sequence[object]:
    for path, text in task.files.items():
        rig.write(path, text)
    start = time.monotonic()
    turn = rig.thread(approvalPolicy="never").begin(task.request)
    while not turn.sent("turn/completed"):
        calls = len(turn.sent("thread/tokenUsage/updated"))
        if calls > MAX_CALLS or time.monotonic() - start > MAX_SECONDS:
            try:
                turn.interrupt()
            except MismatchError:
                break  # It ended meanwhile.
        time.sleep(0.2)
    seconds = time.monotonic() - start
    # The check runs code that a model wrote, so it too runs in the sandbox.
    source = f"import glob, os\ndef read(path): return open(path).read()\n{task.check}"
    check = [sys.executable, "-B", "-c", source]
    done = rig.server.request("command/exec", command=check, cwd=rig.workspace)
    calls = len(turn.items("commandExecution")) + len(turn.items("fileChange"))
    return task.name, "failed" if done["exitCode"] else "passed", calls, seconds
