"""Scenarios share a server only so far as none can see what another has left."""

from protocol.conformance.replies import Hold
from protocol.conformance.rules import LEVELS, Rule, Scenario
from protocol.conformance.runner import Runner


def test_scenarios_share_a_server_and_nothing_else(treadle, server_launcher):
    pids = {}

    def untidy(rig):
        rig.write("litter/file", "")
        rig.configure(developer_instructions="Left behind")
        rig.model.script(*[[]] * 3)
        rig.server.decide("accept")
        rig.thread().run()

    def next_in_line(rig):
        assert [entry.name for entry in rig.workspace.iterdir()] == [".git"]
        assert (rig.server.answers, rig.server.transcript.find("turn/started")) == ({}, [])
        assert rig.thread().run().text == "Done."
        assert "Left behind" not in rig.model.last.text

    def lists_threads(rig):
        assert rig.server.request("thread/list")["data"] == []

    def writes_at_home(rig):
        rig.write(rig.home / "AGENTS.md", "Left behind")

    def leaves_a_turn_running(rig):
        rig.model.script(Hold())
        rig.thread().begin()

    def last(rig):
        next_in_line(rig)

    plays = untidy, lists_threads, writes_at_home, next_in_line, leaves_a_turn_running, last
    with Runner(
        [treadle, "app-server"], [], LEVELS, time_limit=120, launch=server_launcher
    ) as runner:
        for play in plays:

            def noting(rig, play=play):
                play(rig)
                pids[play] = rig.server.process.pid

            outcome = runner.run(Scenario(Rule("TEST-1", "core", ""), noting))
            assert outcome.passed, outcome
    shared = [play for play in plays if pids[play] == pids[untidy]]
    assert shared == [untidy, next_in_line, leaves_a_turn_running]
