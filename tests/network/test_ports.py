"""A command's port opened to the user, and a port of the user's opened to commands."""

import socket

import httpx
import pytest

from protocol.conformance.commands import execute, output_of, until_exists, writable
from protocol.conformance.expect import eventually
from protocol.conformance.replies import run, say
from tests.network.sites import fetch, free_port, is_taken, questions, serve, site
from tests.repeats import first_or_all

pytestmark = pytest.mark.shared_server


def page(url):
    return httpx.get(url, trust_env=False).text


@pytest.mark.own_server
@pytest.mark.parametrize("address", first_or_all(["127.0.0.1", "::1"]))
def test_a_server_is_offered_once_and_held_only_while_it_listens(rig, address):
    rig.start(treadle={"grants": True}).decide("accept")
    thread, port = writable(rig), free_port()
    execute(rig, thread, serve(port, address))
    assert [each["treadle"] for each in questions(rig)] == [{"port": port}]
    assert f"http://localhost:{port}" in rig.model.last.text
    assert page(f"http://localhost:{port}") == "page\n"
    opened = [{"port": port, "url": f"http://localhost:{port}"}]
    assert rig.server.wait("treadle/ports/changed").params["open"] == opened
    [job] = thread.request("thread/backgroundTerminals/list")["data"]
    running = [{"processId": job["processId"], "command": job["command"]}]
    assert rig.server.wait("treadle/jobs/changed").params["running"] == running

    thread.request("thread/backgroundTerminals/clean")
    assert rig.server.wait("treadle/jobs/changed").params["running"] == []
    eventually(lambda: not is_taken(port), "the port to be let go")
    execute(rig, thread, serve(port, address))
    eventually(lambda: is_taken(port), "the port to be opened again")
    assert len(questions(rig)) == 1

    [grant] = thread.request("treadle/grants/list")["data"]
    thread.request("treadle/grants/remove", id=grant["id"])
    assert not is_taken(port)


def test_the_question_is_withdrawn_once_nothing_listens(rig):
    rig.model.script(run(serve(free_port())), say("Done."))
    turn = (thread := writable(rig)).begin()
    question = rig.server.wait("item/commandExecution/requestApproval")
    thread.request("thread/backgroundTerminals/clean")
    assert rig.server.wait("serverRequest/resolved").params["requestId"] == question.id
    turn.finish()


def test_a_port_that_is_taken_gets_another_number(rig):
    rig.server.decide("accept")
    with socket.create_server(("127.0.0.1", port := free_port())):
        execute(rig, writable(rig), serve(port))
    url = rig.model.last.messages("user")[-1].split(" at ")[1].split(".\n")[0]
    assert str(port) not in url
    assert page(url) == "page\n"
    assert "treadle" not in questions(rig)[0]


@pytest.mark.own_server
@pytest.mark.parametrize("policy", ["never", "on-request"])
def test_the_model_is_told_that_the_user_cannot_reach_it(rig, policy):
    rig.start(treadle={"grants": True}).decide("decline")
    thread, port = rig.thread(sandbox="workspace-write", approvalPolicy=policy), free_port()
    execute(rig, thread, serve(port))
    assert f"Only your own commands can reach port {port}" in rig.model.last.text
    assert not is_taken(port)
    thread.run()
    assert len(questions(rig)) == (policy == "on-request")

    assert thread.request("treadle/ports/list")["data"] == [{"port": port, "url": None}]
    assert "listens" in thread.refusal("treadle/ports/open", port=port + 1)["message"]
    assert page(thread.request("treadle/ports/open", port=port)["url"]) == "page\n"


def test_a_port_that_the_kernel_chose_is_offered_only_once_it_is_printed(rig):
    rig.server.decide("accept")
    thread = writable(rig)
    execute(rig, thread, serve(0))
    assert questions(rig) == []
    execute(rig, thread, "cat log")
    assert len(questions(rig)) == 1


def test_a_server_that_starts_late_is_offered_at_the_next_step(rig):
    rig.server.decide("accept")
    thread = writable(rig)
    execute(rig, thread, f"({until_exists('go')}; {serve(free_port())}; touch up; wait) &")
    rig.write("go", "")
    eventually(lambda: rig.read("up") is not None, "the server to listen")
    thread.run()
    assert "The user can open port" in rig.model.last.text


@pytest.mark.parametrize("decision", ["accept", "acceptForSession", "decline"])
def test_one_port_of_the_host_can_be_granted(rig, decision):
    rig.server.decide(decision)
    with site("127.0.0.1") as database, site("127.0.0.1") as other:
        thread, both = writable(rig), f"{fetch(database.url)}; {fetch(other.url)}"
        execute(rig, thread, both, host_ports=[database.port])
        assert f"use port {database.port}" in questions(rig)[0]["reason"]
        assert len(database.seen) == (decision != "decline")
        database.seen.clear()
        execute(rig, thread, both)
        assert (len(database.seen), other.seen) == (decision == "acceptForSession", [])
        assert "host_ports" in rig.model.last.outputs[-1]
        assert len(questions(rig)) == 1


def test_config_can_name_a_port_of_the_host(rig):
    with site("127.0.0.1") as database:
        rig.configure(sandbox_host_ports=[database.port])
        assert output_of(rig, writable(rig), fetch(database.url)) == "hello\n"
        assert f"can reach: `{database.port}`" in rig.model.last.text
