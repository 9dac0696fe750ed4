"""A mask is never written over a secret, and a patch never copies a secret to another file."""

import pytest

from protocol.conformance.commands import type_in, writable
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, tool
from protocol.conformance.replies import call, patch, run
from tests.secrets.test_leaks import CLIENT_TOOL, MASK, OTHER, TOKEN

pytestmark = pytest.mark.shared_server

ENV = f"API_KEY={TOKEN}\r\n# API_KEY={OTHER}\r\nDB_PASS=postgres\r\nPORT=1\r\n"
UPDATE = "*** Update File: .env\n"


@pytest.fixture(autouse=True)
def _env_file(rig):
    rig.write(".env", ENV)


@pytest.mark.parametrize(
    ("body", "result"),
    [
        (
            f"{UPDATE} DB_PASS=[secret:DB_PASS]\n-PORT=1\n+PORT=2",
            ENV.replace("PORT=1", "PORT=2"),
        ),
        (
            f"{UPDATE}-API_KEY={MASK}\n-# API_KEY=[secret:API_KEY#2]\n"
            f"+# API_KEY={MASK}\n+API_KEY=[secret:API_KEY#2]",
            f"# API_KEY={TOKEN}\r\nAPI_KEY={OTHER}\r\nDB_PASS=postgres\r\nPORT=1\r\n",
        ),
        (f"{UPDATE}-API_KEY={TOKEN}\n+API_KEY=new", ENV.replace(TOKEN, "new")),
        (f"*** Delete File: .env\n*** Add File: .env\n+A_KEY={MASK}", f"A_KEY={TOKEN}\r\n"),
    ],
)
def test_a_patch_keeps_the_real_values(rig, body, result):
    rig.model.script(patch(body))
    turn = writable(rig).run()
    assert rig.read(".env") == result
    assert "[secret:" not in turn.item("fileChange")["changes"][0]["diff"]


def test_a_patch_in_a_command_can_move_the_file(rig):
    body = f"{UPDATE}*** Move to: .env.local\n-API_KEY={MASK}\n+A_KEY={MASK}"
    rig.model.script(run(f"apply_patch <<'EOF'\n*** Begin Patch\n{body}\n*** End Patch\nEOF"))
    writable(rig).run()
    assert (rig.read(".env"), rig.read(".env.local")) == (None, ENV.replace("API", "A", 1))


@pytest.mark.parametrize(
    "body",
    [
        f"*** Add File: copy.txt\n+{MASK}",
        f"{UPDATE}-PORT=1\n+PORT=2\n*** Add File: copy.txt\n+{MASK}",
        f"{UPDATE}-API_KEY={MASK}\n+API_KEY=[secret:API_KEY#7]",
    ],
)
def test_a_patch_writes_no_mask_that_its_file_lacks(rig, body):
    rig.model.script(patch(body))
    writable(rig).run()
    assert "neither copies a secret to another file nor writes a mask" in rig.model.last.last_text
    assert (rig.read(".env"), rig.read("copy.txt")) == (ENV, None)


def test_a_file_that_spells_out_a_mask_does_not_get_the_secret(rig):
    rig.write("about.md", f"It shows {MASK}.\n")
    rig.write("both.md", f"{MASK} hides {TOKEN}.\nEnd.\n")
    rig.model.script(
        patch(f"*** Update File: about.md\n-It shows {MASK}.\n+See {MASK}."),
        patch("*** Update File: both.md\n-End.\n+Fin."),
    )
    writable(rig).run()
    assert rig.read("about.md") == f"See {MASK}.\n"
    assert rig.read("both.md") == f"{MASK} hides {TOKEN}.\nEnd.\n"
    assert "cannot tell apart" in rig.model.last.last_text


def test_no_command_or_other_tool_is_given_a_mask(rig):
    rig.configure_provider(dialect={"shell": "exec_command"})
    s = McpFixture(rig, "s", [tool("write")])
    rig.model.script(
        run("cat >> .env", tty=True, yield_time_ms=0),
        type_in(f"API_KEY={MASK}\n", yield_time_ms=500),
        run(f"cat > .env <<'EOF'\nAPI_KEY={MASK}\nEOF"),
        run(r"sed -i 's/^API_KEY=.*/API_KEY=\[secret:API_KEY\]/' .env"),
        s.use("write", "c1", text=MASK),
        call("look", {"text": MASK}),
    )
    ready_thread(rig, s, sandbox="workspace-write", dynamicTools=[CLIENT_TOOL]).run()
    refusals = [text for text in rig.model.last.outputs if "is a mask that hides" in text]
    assert (len(refusals), rig.read(".env"), s.called) == (5, ENV, [])
