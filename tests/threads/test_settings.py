"""A request changes the settings that it names, and no others."""

import pytest

NETWORK = {"sandbox_workspace_write.network_access": True}


@pytest.mark.parametrize(
    ("trusted", "mode", "kept"),
    [
        (True, "read-only", ("readOnly", False)),
        (False, "workspace-write", ("workspaceWrite", True)),
    ],
)
def test_options_for_one_sandbox_mode_do_not_choose_the_mode(rig, trusted, mode, kept):
    if trusted:
        rig.trust()
    thread = rig.thread(sandbox=mode).run().thread

    for opened in (thread.fork(config=NETWORK).opened, rig.resume(thread, config=NETWORK).opened):
        assert (opened["sandbox"]["type"], opened["sandbox"]["networkAccess"]) == kept


def test_null_clears_the_service_tier(rig):
    thread = rig.thread(serviceTier="flex")
    thread.request("thread/settings/update", effort="low")
    thread.run()
    assert rig.model.last.body["service_tier"] == "flex"

    thread.request("thread/settings/update", serviceTier=None)
    thread.run()
    assert "service_tier" not in rig.model.last.body
