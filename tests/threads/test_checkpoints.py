"""A thread's checkpoints follow its turns through fork, revert and delete."""

from dataclasses import replace

import pytest

from protocol.conformance.replies import patch
from protocol.conformance.scenarios.undo import restore, work

pytestmark = pytest.mark.shared_server

ADD = patch("*** Add File: a\n+a")


def test_a_fork_can_undo_a_turn_of_an_origin_that_was_deleted(rig):
    turn = work(rig, ADD)
    fork = turn.thread.fork()
    last = fork.fork()
    turn.thread.request("thread/delete")
    fork.request("thread/delete")

    assert restore(rig, replace(turn, thread=last)) == {"restored": ["a"]}
    assert rig.read("a") is None


def test_a_turn_that_a_revert_dropped_can_be_undone(rig):
    turn = work(rig, ADD)
    turn.thread.request("thread/revert", beforeTurnId=turn.id)

    refusal = rig.thread().refusal("treadle/turn/undo", turnId=turn.id)
    assert refusal["message"] == f"turn not found: {turn.id}"
    assert restore(rig, turn) == {"restored": ["a"]}


def test_a_fork_can_undo_an_inherited_turn_that_it_dropped(rig):
    turn = work(rig, ADD)
    fork = turn.thread.fork()
    fork.request("thread/revert", beforeTurnId=turn.id)
    turn.thread.request("thread/delete")

    assert restore(rig, replace(turn, thread=fork)) == {"restored": ["a"]}


def test_a_revert_keeps_the_notice_of_an_undo_and_what_it_removed(rig):
    first = work(rig, ADD)
    second = first.thread.run()
    restore(rig, first)
    first.thread.run()
    first.thread.request("thread/revert", beforeTurnId=second.id)
    first.thread.run()

    assert rig.model.last.text.count("The user undid") == 1
    first.thread.request("thread/revert", beforeTurnId=first.id)
    assert (restore(rig, first, "redo"), rig.read("a")) == ({"restored": ["a"]}, "a\n")
