"""Commands reach hosts through the server's proxy, and only with permission."""

import base64
import socket

import pytest

from protocol.conformance.commands import (
    APPROVAL,
    PATIENT,
    assessment,
    connect,
    execute,
    output_of,
    until_exists,
    writable,
)
from protocol.conformance.expect import eventually
from protocol.conformance.replies import run
from tests import programs
from tests.network.sites import fetch, questions, tunnel


def always(host, action="allow"):
    choice = {"network_policy_amendment": {"host": host, "action": action}}
    return {"applyNetworkPolicyAmendment": choice}


def test_once_covers_one_command_however_often_it_connects(rig, web, user):
    rig.server.decide("accept")
    thread, get = writable(rig), fetch(f"{web.url}/a?b=c")
    assert output_of(rig, thread, f"{get} & {get} & wait; {get}").count("hello") == 3
    [asked] = questions(rig)
    assert asked["networkApprovalContext"] == {"host": web.authority, "protocol": "http"}
    assert always(web.authority) in asked["availableDecisions"]
    assert "your own machine" in asked["reason"]
    assert {path for _, path, _, _ in web.seen} == {"/a?b=c"}
    assert output_of(rig, thread, tunnel("127.0.0.2", web.port)) == "hello\n"
    assert len(questions(rig)) == 2


def test_a_host_that_is_allowed_is_still_out_of_reach_directly(rig, web):
    rig.configure(features={"network_proxy": {"domains": {web.authority: "allow"}}})
    rig.configure(sandbox_workspace_write={"network_access": True})
    seen = output_of(rig, writable(rig), f"{fetch(web.url)}; {connect(('127.0.0.2', web.port))}")
    assert "hello" in seen
    assert "4242" not in seen


def test_for_the_thread_and_for_the_project(rig, upstream):
    rig.start(treadle={"grants": True}).decide("acceptForSession")
    first = writable(rig)
    for _ in range(2):
        assert output_of(rig, first, fetch("http://a.test/")) == "hello\n"
    assert len(questions(rig)) == 1
    assert "Allowed hosts: `a.test`" in rig.model.last.messages("developer")[-1]
    rig.server.decide(always("a.test"))
    output_of(rig, writable(rig), fetch("http://a.test/"))
    assert len(questions(rig)) == 2

    rig.restart(treadle={"grants": True}).decide("decline")
    thread = writable(rig)
    assert output_of(rig, thread, tunnel("a.test", 443)) == "hello\n"
    elsewhere = rig.thread(cwd=rig.outside, sandbox="workspace-write")
    assert "403" in output_of(rig, elsewhere, fetch("http://a.test/"))
    [rule] = thread.request("treadle/grants/list")["data"]
    assert (rule["kind"], rule["subject"], rule["scope"]) == ("host", "a.test", "project")
    assert thread.request("treadle/grants/remove", id=rule["id"]) == {"removed": True}
    assert "403" in output_of(rig, thread, fetch("http://a.test/"))


def test_it_goes_on_through_the_users_proxy_whose_password_stays_in_the_server(rig, upstream):
    rig.server.decide("acceptForSession")
    command = f"env; {fetch('http://a.test/up', b'data')}; {tunnel('a.test', 443)}"
    seen = output_of(rig, writable(rig), command)
    assert seen.count("hello") == 2
    assert "hush" not in seen
    post, connected, inner = upstream.seen
    assert (post[:2], post[3], connected[:2]) == (
        ("POST", "http://a.test/up"),
        b"data",
        ("CONNECT", "a.test:443"),
    )
    password = "Basic " + base64.b64encode(b"me:hush@hush").decode()
    assert [x[2].get("Proxy-Authorization") for x in (post, connected, inner)] == [password] * 2 + [
        None
    ]


def test_a_refusal_by_the_users_proxy_is_told(rig, upstream):
    rig.server.decide("accept")
    execute(rig, writable(rig), tunnel("banned.test", 443))
    assert "own proxy answered 403 for banned.test:443" in rig.model.last.outputs[0]


def test_a_decline_is_asked_once_and_carries_its_reason(rig, upstream):
    rig.server.answers[APPROVAL] = {"decision": "decline", "treadle": {"reason": "Use the mirror."}}
    execute(rig, writable(rig), f"({tunnel('a.test', 443)}; {tunnel('a.test', 443)}) 2>/dev/null")
    assert (len(questions(rig)), upstream.seen) == (1, [])
    assert rig.model.last.outputs[0].count("The user said: Use the mirror.") == 1


@pytest.mark.parametrize("policy", ["never", "on-request"])
def test_config_allows_and_denies(rig, upstream, policy):
    network = {"enabled": True, "domains": {"*.a.test": "allow", "bad.a.test": "deny"}}
    rig.configure(
        default_permissions="work",
        permissions={"work": {"extends": ":workspace", "network": network}},
    )
    thread = rig.thread(approvalPolicy=policy)
    assert output_of(rig, thread, fetch("http://good.a.test/")) == "hello\n"
    assert "403 The user's settings deny" in output_of(rig, thread, fetch("http://BAD.a.test./"))
    assert (len(upstream.seen), questions(rig)) == (1, [])


def test_under_never_an_unlisted_host_is_refused_with_the_reason(rig, upstream):
    thread = rig.thread(sandbox="workspace-write", approvalPolicy="never")
    execute(rig, thread, tunnel("a.test", 443))
    assert "a.test is not an allowed host" in rig.model.last.outputs[0]
    assert upstream.seen == []


def test_the_host_header_cannot_name_another_site(rig, upstream):
    programs.apt("curl")
    rig.server.decide("accept")
    output_of(rig, writable(rig), "curl -s -H 'Host: b.test' http://a.test/")
    assert [headers["Host"] for _, _, headers, _ in upstream.seen] == ["a.test"]


def test_a_name_that_leads_to_the_users_machine_needs_its_own_approval(rig, web):
    hosts = rig.write(rig.root / "hosts", "127.0.0.2 inner.test\n127.0.0.1 localhost\n")
    rig.command[:0] = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", str(hosts), "/etc/hosts"]
    rig.configure(features={"network_proxy": {"domains": {"*": "allow"}}})
    rig.server.decide("decline")
    assert "403" in output_of(rig, writable(rig), fetch(f"http://inner.test:{web.port}/"))
    [asked] = questions(rig)
    assert asked["networkApprovalContext"]["host"] == web.authority
    assert "where inner.test leads" in asked["reason"]
    assert web.seen == []
    rig.configure(features={"network_proxy": {"allow_local_binding": True}})
    assert output_of(rig, writable(rig), fetch(f"http://inner.test:{web.port}/")) == "hello\n"


def test_a_late_yes_is_kept_for_the_rerun(rig, upstream):
    rig.model.script(
        run(fetch("http://a.test/", timeout=0.3), **PATIENT),
        run(fetch("http://a.test/"), **PATIENT),
    )
    turn = writable(rig).begin()
    asked = turn.wait(APPROVAL)
    rig.server.wait("item/completed", item={"type": "commandExecution"})
    rig.server.answer(asked, {"decision": "accept"})
    assert [x["exitCode"] for x in turn.finish().items("commandExecution")] == [1, 0]
    assert "Run it again" in rig.model.last.outputs[0]
    assert len(questions(rig)) == 1


def test_an_interrupt_withdraws_the_question(rig, upstream):
    rig.model.script(run(fetch("http://a.test/"), **PATIENT))
    turn = writable(rig).begin()
    turn.wait(APPROVAL)
    assert turn.interrupt().status == "interrupted"
    assert upstream.seen == []


def test_between_turns_a_new_host_is_refused_and_the_model_is_told(rig, upstream):
    thread = writable(rig)
    execute(
        rig, thread, f"({until_exists('go')}; {fetch('http://a.test/')} 2>part; mv part said) &"
    )
    rig.write("go", "")
    eventually(lambda: rig.read("said"), "the request to be answered")
    assert rig.read("said").startswith("403")
    thread.run()
    assert "a.test was refused" in rig.model.last.text


def test_the_judge_answers_in_the_users_place(rig, upstream):
    rig.model.script(run(fetch("http://a.test/"), **PATIENT), assessment("allow"))
    turn = rig.thread(sandbox="workspace-write", approvalsReviewer="auto_review").run()
    assert turn.item("commandExecution")["aggregatedOutput"] == "hello\n"
    assert turn.sent("item/autoApprovalReview/completed")[0]["action"]["host"] == "a.test"


def test_nonsense_gets_an_error_and_the_proxy_goes_on(rig, upstream):
    rig.env["SHELL"] = "/bin/bash"
    rig.server.decide("accept")
    raw = 'exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf "%s\\r\\n\\r\\n" >&3; head -1 <&3'
    requests = ["what", "GET /path HTTP/1.0", "CONNECT a.test:99999 HTTP/1.0"]
    script = "; ".join([*(raw.replace("%s", each) for each in requests), fetch("http://a.test/")])
    seen = output_of(rig, writable(rig), script)
    assert (seen.count("HTTP/1.1 400"), seen.count("hello")) == (3, 1)
    assert "Traceback" not in rig.server.stderr


def test_a_request_that_is_given_up_ends_at_the_far_side_too(rig):
    rig.server.decide("acceptForSession")
    with socket.create_server(("127.0.0.2", 0)) as silent:
        get = fetch(f"http://127.0.0.2:{silent.getsockname()[1]}/", timeout=0.3)
        execute(rig, writable(rig), f"{get}; sleep 300 &")
        silent.settimeout(10)
        with silent.accept()[0] as accepted, accepted.makefile("rb") as request:
            accepted.settimeout(10)
            assert request.read().startswith(b"GET / ")
