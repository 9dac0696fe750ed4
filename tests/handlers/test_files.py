import os

import pytest

pytestmark = pytest.mark.shared_server


def test_search_skips_names_that_are_not_text_and_roots_that_are_missing(rig):
    rig.write("note\udcff", "")
    rig.write("note.txt", "")
    roots = [rig.outside / "absent", rig.workspace]
    found = rig.server.request("fuzzyFileSearch", query="NOTE", roots=roots)["files"]
    assert [each["path"] for each in found] == ["note.txt"]


def test_every_search_is_answered_while_the_user_types(rig):
    rig.write("parser.py", "")
    params = {"roots": [rig.workspace], "cancellationToken": "picker"}
    posted = [rig.server.post("fuzzyFileSearch", query="parser"[:n], **params) for n in range(7)]
    results = [rig.server.reply_to(each).data["result"]["files"] for each in posted]
    assert [each["path"] for each in results[-1]] == ["parser.py"]


def test_a_server_with_watches_exits_cleanly(rig):
    rig.server.request("fs/watch", watchId="a", path=rig.workspace)
    missing = rig.outside / "no/such"
    assert str(missing) in rig.server.refusal("fs/watch", watchId="b", path=missing)["message"]
    assert (rig.server.close(), rig.server.stderr) == (0, "")


def test_a_name_that_is_not_utf8_costs_a_watch_nothing(rig):
    gone, server = rig.write("gone", ""), rig.server
    rig.write("untouched", "")
    server.request("fs/watch", watchId="a", path=rig.workspace)

    def reported(*names):
        """All that is reported until these have been."""
        seen = set()

        def has_all(message):
            seen.update(os.path.basename(x) for x in message.params.get("changedPaths", ()))
            return seen >= set(names)

        server.wait_until(has_all, f"changes to {names}", 0)
        return seen

    rig.write("before", "")
    rig.write(os.fsdecode(b"caf\xe9"), "")
    gone.unlink()
    expected = {"before", "caf?", "gone"}
    assert reported(*expected) == expected
    rig.write("later", "")
    assert reported("later") == {*expected, "later"}
    assert (server.close(), server.stderr) == (0, "")
