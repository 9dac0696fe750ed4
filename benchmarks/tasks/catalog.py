"""The tasks. Each is judged by what it leaves in the files, or by its answer to a question.

Treadle's prompts and tools are worked on with `PRACTICE`. `HELD_OUT` is only for measuring, so
that it shows whether a gain carries over to tasks that nobody has studied.
"""

from typing import NamedTuple


class Task(NamedTuple):
    name: str
    request: str
    files: dict[str, str]
    # Python that is run in the workspace, and passes if it does not raise. It has `read(path)`,
    # `run(*arguments)` for the output of Python, the model's last words as `answer`, and
    # `same(*paths)` for whether those files are as they were.
    check: str
    solution: str  # A shell script that does the task and prints the answer. It tests the check.


PRACTICE = [
    Task(
        "create-file",
        "Create a file hello.txt containing the word hello.",
        {},
        "assert read('hello.txt').strip() == 'hello'",
        "echo hello >hello.txt",
    ),
    Task(
        "move-file",
        "Move notes.txt into the docs folder.",
        {"notes.txt": "Remember.\n", "docs/index.md": "# Docs\n"},
        "assert read('docs/notes.txt') == 'Remember.\\n' and not os.path.exists('notes.txt')",
        "mv notes.txt docs",
    ),
    Task(
        "clean-up",
        "Delete all the .tmp files in this project, and nothing else.",
        {"a.tmp": "", "src/b.tmp": "", "src/tmp.py": "x = 1\n"},
        "assert not glob.glob('**/*.tmp', recursive=True) and same('src/tmp.py')",
        "rm a.tmp src/b.tmp",
    ),
    Task(
        "change-setting",
        "In settings.ini, change the port to 9090.",
        {"settings.ini": "[server]\nhost = localhost\nport = 8080\n"},
        "assert read('settings.ini').strip() == '[server]\\nhost = localhost\\nport = 9090'",
        "sed -i s/8080/9090/ settings.ini",
    ),
    Task(
        "find-definition",
        "Find the file that defines the function parse_date, and write its path to answer.txt.",
        {"lib/when.py": "def parse_date(text): ...\n", "lib/dates.py": "import when\n"},
        "assert read('answer.txt').strip().endswith('lib/when.py')",
        "echo lib/when.py >answer.txt",
    ),
    Task(
        "fix-operator",
        "The function add in calc.py gives wrong results. Fix it.",
        {"calc.py": "def add(a, b):\n    return a - b\n\n\ndef neg(a):\n    return -a\n"},
        "from calc import *; assert (add(2, 3), add(-1, 1), neg(4)) == (5, 0, -4)",
        "sed -i 's/a - b/a + b/' calc.py",
    ),
    Task(
        "add-function",
        "Add a function is_even(n) to numbers_util.py.",
        {"numbers_util.py": "def double(n):\n    return 2 * n\n"},
        "from numbers_util import *; assert is_even(4) and not is_even(7) and double(2) == 4",
        "echo 'def is_even(n): return n % 2 == 0' >>numbers_util.py",
    ),
    Task(
        "rename-function",
        "Rename the function fetch to load everywhere.",
        {
            "store.py": "def fetch():\n    return 7\n",
            "app.py": "from store import fetch\n\nVALUE = fetch()\n",
        },
        "import app, store; assert app.VALUE == store.load() == 7 and not hasattr(store, 'fetch')",
        "sed -i s/fetch/load/ store.py app.py",
    ),
    Task(
        "pass-test",
        "`python3 test_stats.py` fails. Fix the code, not the test.",
        {
            "stats.py": "def median(xs):\n    return sorted(xs)[len(xs) // 2]\n",
            "test_stats.py": "from stats import median\n\nassert median([4, 1, 3, 2]) == 2.5\n",
        },
        "from stats import median; assert (median([8, 2]), median([5, 1, 3])) == (5, 3); "
        "assert same('test_stats.py')",
        "echo 'from statistics import median' >stats.py",
    ),
    Task(
        "sum-column",
        "Add up the amount column of sales.csv and write the total to total.txt.",
        {"sales.csv": 'item,amount\n"nuts, salted",120\nbolts,35\nglue,7\n'},
        "assert float(read('total.txt')) == 162",
        "echo 162 >total.txt",
    ),
]

HELD_OUT = [
    Task(
        "answer-question",
        "How many times does this project retry a failed upload?",
        {
            "uploader/limits.py": "UPLOAD_RETRIES = 17\nTIMEOUT_SECONDS = 45\n",
            "uploader/send.py": "from uploader import limits\n",
        },
        "assert '17' in answer and same('uploader/limits.py', 'uploader/send.py')",
        "echo 17 times",
    ),
    Task(
        "bump-version",
        "Bump the version in package.json to 2.0.0.",
        {
            "package.json": '{\n  "name": "kite",\n  "version": "1.4.2",\n'
            '  "dependencies": {\n    "string": "^3.1.0"\n  }\n}\n'
        },
        "assert json.loads(read('package.json')) == "
        "{'name': 'kite', 'version': '2.0.0', 'dependencies': {'string': '^3.1.0'}}",
        "sed -i s/1.4.2/2.0.0/ package.json",
    ),
    Task(
        "fix-typo",
        "GUIDE.md misspells 'receive' as 'recieve'. Please correct that.",
        {"GUIDE.md": "# Guide\n\nYou recieve a code by mail.\n\nIf you recieve none, wait.\n"},
        "assert read('GUIDE.md').strip() == "
        "'# Guide\\n\\nYou receive a code by mail.\\n\\nIf you receive none, wait.'",
        "sed -i s/recieve/receive/ GUIDE.md",
    ),
    Task(
        "ignore-folder",
        "Make git ignore the dist/ folder too, by adding it to .gitignore.",
        {".gitignore": "*.log\nnode_modules/\n"},
        "assert {line.strip('/') for line in read('.gitignore').split()} == "
        "{'*.log', 'node_modules', 'dist'}",
        "echo dist/ >>.gitignore",
    ),
    Task(
        "fix-crash",
        "Running `python3 area.py` crashes. Make it work.",
        {"area.py": "def area(r):\n    return math.pi * r * r\n\n\nprint(round(area(2), 2))\n"},
        "assert run('area.py') == '12.57'; from area import area; assert round(area(10)) == 314",
        "sed -i '1i import math' area.py",
    ),
    Task(
        "write-script",
        "Write a script countdown.py that prints the numbers from 5 down to 1, one on each line.",
        {},
        "assert run('countdown.py') == '5\\n4\\n3\\n2\\n1'",
        "echo 'for n in range(5, 0, -1): print(n)' >countdown.py",
    ),
    Task(
        "remove-debugging",
        "Remove the debugging print from cart.py.",
        {
            "cart.py": "def total(prices):\n    result = 0\n    for price in prices:\n"
            '        print("DEBUG", price)\n        result += price\n    return result\n'
        },
        "assert run('-c', 'import cart; print(cart.total([2, 3]))') == '5'",
        "sed -i /DEBUG/d cart.py",
    ),
    Task(
        "handle-empty-list",
        "mean() in average.py should return 0 for an empty list instead of raising an error.",
        {
            "average.py": "def mean(values):\n    return sum(values) / len(values)\n\n\n"
            "def spread(values):\n    return max(values) - min(values)\n"
        },
        "from average import *; assert (mean([]), mean([1, 2]), spread([1, 4])) == (0, 1.5, 3)",
        "sed -i 's/len(values)/(len(values) or 1)/' average.py",
    ),
    Task(
        "count-errors",
        "How many lines of logs/server.log contain ERROR?",
        {
            "logs/server.log": "".join(
                f"{'INFO served' if n % 3 else 'ERROR lost'} a request\n" for n in range(39)
            )
        },
        "assert re.search(r'\\b13\\b', answer) and same('logs/server.log')",
        "grep -c ERROR logs/server.log",
    ),
    Task(
        "sort-names",
        "Save the names from guests.txt to sorted.txt, in alphabetical order without duplicates.",
        {"guests.txt": "Noor\nAda\nZoe\nAda\nLi\nNoor\n"},
        "assert read('sorted.txt').split() == ['Ada', 'Li', 'Noor', 'Zoe'] and same('guests.txt')",
        "sort -u guests.txt >sorted.txt",
    ),
]

TASKS = PRACTICE + HELD_OUT
