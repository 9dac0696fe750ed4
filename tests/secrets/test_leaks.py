"""No route takes a known secret to the model, and the editor still sees the real text."""

import json
import sys

import pytest

from protocol.conformance import language_server
from protocol.conformance.checks import expect_prefixes
from protocol.conformance.commands import (
    assessment,
    execute,
    python,
    type_in,
    until_exists,
    writable,
)
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, text_result, tool
from protocol.conformance.replies import call, patch, run
from protocol.conformance.scenarios.buffers import Editor

TOKEN = "zq81-Vx7fKd02mLp9RtY4wEe6Hn3"
OTHER = "Jm55-Bc1uGs8aXo4iNv7yTk2qWd9"
MASK = "[secret:API_KEY]"
CLIENT_TOOL = {"type": "function", "name": "look", "description": "", "inputSchema": {}}


@pytest.fixture(autouse=True)
def _nothing_leaks(rig):
    """Not even a part of a secret is in any request."""
    rig.write(".env", f"PORT=3000\nAPI_KEY={TOKEN}\n")
    yield
    sent = json.dumps([request.body for request in rig.model.requests])
    pieces = [secret[at : at + 6] for secret in (TOKEN, OTHER) for at in range(len(secret) - 5)]
    assert [piece for piece in pieces if piece in sent] == []


@pytest.mark.parametrize("sandbox", ["read-only", "workspace-write", "danger-full-access"])
def test_cat_env(rig, sandbox):
    rig.write(".env.example", "OTHER_KEY=put-your-key-here-1\n")
    item = execute(rig, rig.thread(sandbox=sandbox), "cat .env .env.example")
    assert TOKEN in item["aggregatedOutput"]
    assert f"PORT=3000\nAPI_KEY={MASK}\nOTHER_KEY=put-your-key-here-1\n" in rig.model.last.last_text
    assert "The value itself is intact" in rig.model.last.last_text


def test_files_that_the_command_itself_creates_and_rewrites(rig):
    rig.write("source", OTHER)
    thread = writable(rig)
    create = "mkdir -p a/b; echo NEW_KEY=$(cat source) | tee a/b/.env.local"
    execute(rig, thread, f"cat .env; echo > .env; {create}")
    assert f"API_KEY={MASK}\nNEW_KEY=[secret:NEW_KEY]" in rig.model.last.last_text
    rig.restart()
    execute(rig, rig.resume(thread), "cat source")
    assert "[secret:NEW_KEY]" in rig.model.last.last_text
    expect_prefixes(rig.model.requests)


def test_a_secret_that_is_added_during_a_turn_and_replaced_by_the_command(rig):
    def add_then_run(request):
        rig.write(".env", f"NEW_KEY={OTHER}\n")
        return run("cat .env; rm .env")

    rig.model.script(add_then_run)
    writable(rig).run()
    assert "NEW_KEY=[secret:NEW_KEY]" in rig.model.last.last_text


def test_an_env_file_of_another_project(rig):
    rig.write(rig.outside / ".env", f"THEIR_KEY={OTHER}\n")
    execute(rig, rig.thread(), "cd ../outside && cat .env")
    assert "THEIR_KEY=[secret:THEIR_KEY]" in rig.model.last.last_text


def test_credential_files(rig):
    files = {
        "~/.npmrc": "//registry.example/:_authToken=%s\n",
        "~/.yarnrc": '"//registry.example/:_authToken" "%s"\n',
        "~/.yarnrc.yml": "npmScopes:\n  us:\n    npmAuthToken: '%s'\n",
        "~/.config/pip/pip.conf": "[global]\nextra-index-url =\n  https://me:%s@index.example/\n",
        "~/.config/uv/uv.toml": '[[index]]\nurl = "https://me:%s@index.example/"\n',
        "~/.cargo/credentials.toml": '[registry]\ntoken = "%s"\n',
        "~/.m2/settings.xml": '<settings xmlns="a"><password>%s</password></settings>',
        "~/.gradle/gradle.properties": "signing.password: %s\n",
        "~/.docker/config.json": '{"auths": {"r.example": {"auth": "%s"}}}',
        "~/.netrc": "machine a.example login me password %s\n",
        "~/.aws/credentials": "[default]\naws_secret_access_key = %s\n",
        "~/.composer/auth.json": '{"github-oauth": {"a.example": "%s"}}',
        "packages/web/.npmrc": "_password=%s\n",
        "android/gradle.properties": "storePassword=%s\n",
        "dotnet/nuget.config": '<c><add key="ClearTextPassword" value="%s"/></c>',
        "deploy/prod.env": "DB_PASSWORD=%s\n",
        "broken/uv.toml": 'url = "https://me:%s@index.example/\n',
        ".git/config": '[remote "origin"]\n\turl = https://me:%s@git.example/a.git\n',
    }
    values = [f"{number}-{OTHER}-{number}" for number in range(10, 10 + len(files))]
    for (name, text), value in zip(files.items(), values, strict=True):
        rig.write(name.replace("~", str(rig.user_home)), text % value)
    rig.write("all", "\n".join(values))
    execute(rig, rig.thread(), "cat all")
    assert rig.model.last.last_text.count("\n[secret:") == len(files)


def test_variables_and_config(rig):
    values = [f"{number}-{OTHER}" for number in range(10, 16)]
    rig.env |= {"GH_TOKEN": values[0], "ODD": values[1], "SHELL": "/bin/bash"}
    rig.env["PIP_INDEX_URL"] = f"https://me:{values[2]}@index.example/"
    rig.write(rig.user_home / ".bash_profile", f"export LOGIN_SECRET={values[3]}\n")
    rig.write(rig.home / "auth.json", json.dumps({"OPENAI_API_KEY": values[4]}))
    unused = {"env_key": "ODD", "experimental_bearer_token": values[5]}
    rig.configure(model_providers={"unused": unused})
    rig.write("all", " ".join(values))
    execute(rig, rig.thread(), "cat all")
    names = "GH_TOKEN ODD PIP_INDEX_URL.password LOGIN_SECRET OPENAI_API_KEY unused.bearer_token"
    assert " ".join(f"[secret:{name}]" for name in names.split()) in rig.model.last.last_text


def test_a_first_message_waits_for_the_login_shells_secrets(rig):
    rig.env["SHELL"] = "/bin/bash"
    rig.write(rig.user_home / ".bash_profile", f"sleep 0.3; export LOGIN_SECRET={OTHER}\n")
    rig.thread().run(f"Why is {OTHER} refused?")
    assert "Why is [secret:LOGIN_SECRET] refused?" in rig.model.last.text


@pytest.mark.parametrize("copies", [100, 100_000])
def test_output_that_is_cut_to_size(rig, copies):
    code = f"print(open('.env').read().split('=')[-1] * {copies})"
    execute(rig, rig.thread(), python(code), max_output_tokens=36)
    assert " left out; " in rig.model.last.last_text


def test_output_that_the_command_has_cut_or_coloured(rig):
    execute(rig, rig.thread(), "cut -c1-32 .env; grep --color=always KEY=zq8 .env")
    assert f"API_KEY=[secret:API_KEY:part]\nAPI_KEY={MASK}" in rig.model.last.last_text


def test_a_secret_that_spans_two_polls(rig):
    rig.configure_provider(dialect={"shell": "exec_command"})
    script = f"head -c 30 .env; {until_exists('go')}; tail -c +31 .env"

    def finish(request):
        rig.write("go", "")
        return type_in("")

    rig.model.script(run(script, yield_time_ms=0))
    thread = rig.thread()
    first = thread.run()
    rig.server.wait_until(
        lambda m: TOKEN[:12] in m.params.get("delta", ""), "the first half", first.request.index
    )
    rig.model.script(type_in("", yield_time_ms=0), finish)
    thread.run()
    assert f"Output:\n{MASK}\n" in rig.model.last.last_text


def test_a_guess_at_a_withheld_secret_learns_nothing(rig):
    rig.env["GH_TOKEN"] = "a1b2c3d4e5f6g7h8i9j0k1l2m3n4"
    execute(rig, rig.thread(), "echo a1b2c3d4e5f6g7h8i9j0k1")
    assert rig.model.last.last_text.endswith("Output:\na1b2c3d4e5f6g7h8i9j0k1\n")


def test_what_the_user_and_the_project_say(rig):
    rig.write("service/.env", f"INNER_KEY={OTHER}\n")
    rig.write("AGENTS.md", f"Use {TOKEN} or {TOKEN}, always.")
    rig.configure(project_doc_max_bytes=45)
    thread = rig.thread(baseInstructions=f"Base {TOKEN}", developerInstructions=f"Dev {TOKEN}")
    turn = thread.run(f"Why is {TOKEN} refused?")
    assert turn.item("userMessage")["content"][0]["text"] == f"Why is {TOKEN} refused?"
    thread.open_turn("thread/shellCommand", command=f"cat service/.env # {TOKEN}").finish()
    said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TOKEN}]}
    thread.request("thread/inject_items", items=[said])
    thread.run(f"Or {OTHER}?")
    text = rig.model.last.text
    for start in ("Base", "Dev", "Why is", "#"):
        assert f"{start} {MASK}" in text
    assert "INNER_KEY=[secret:INNER_KEY]" in text
    assert text.count(f"Use {MASK}") == 1
    expect_prefixes(rig.model.requests)


def test_a_code_review_s_instructions(rig):
    target = {"type": "custom", "instructions": f"Find {TOKEN}."}
    thread = rig.thread()
    thread.open_turn("review/start", target=target).finish()
    assert f"Find {MASK}." in rig.model.last.text
    thread.run()


def test_an_mcp_server_s_tools_and_results(rig):
    listed = [tool("a", description=f"Uses {TOKEN}.")]
    result, resources = text_result(f"{TOKEN} " * 9000), {"doc://a": TOKEN}
    s = McpFixture(rig, "s", listed, result=result, resources=resources, instructions=TOKEN)
    read = call("read_mcp_resource", {"server": "s", "uri": "doc://a"})
    rig.model.script(s.use("a", "c1"), read)
    thread = ready_thread(rig, s)
    assert TOKEN in json.dumps(thread.run().items("mcpToolCall")[0])
    assert "left out" in rig.model.last.output("c1")
    assert MASK in rig.model.last.last_text
    thread.run()
    assert rig.model.last.text.count("<mcp_tools>") == 1


def test_a_client_s_tool(rig):
    content = [{"type": "inputText", "text": TOKEN}]
    rig.server.answers["item/tool/call"] = {"success": True, "contentItems": content}
    rig.model.script(call("look", {}))
    rig.thread(dynamicTools=[CLIENT_TOOL | {"description": f"Uses {TOKEN}."}]).run()
    assert rig.model.last.last_text.startswith(MASK)


def test_a_patch_error_that_quotes_a_long_line(rig):
    rig.write("a.txt", "x" * 285 + TOKEN + "\n")
    rig.model.script(patch("*** Update File: a.txt\n-absent\n+new"))
    writable(rig).run()
    assert "x[secret:API" in rig.model.last.last_text


def test_a_diagnostic_that_quotes_a_long_line(rig):
    arguments = ["-I", language_server.__file__, "pull"]
    server = {"command": sys.executable, "args": arguments, "extensions": [".x"]}
    rig.configure(language_servers={"x": server}, diagnostics={"timeout_ms": 60_000})
    padding = "x" * 375
    rig.write("a.x", f"{padding}{TOKEN}\n")
    rig.model.script(patch(f"*** Update File: a.x\n-{padding}{MASK}\n+BAD {padding}{MASK}"))
    writable(rig).run()
    assert f"found BAD {padding}[secret:API" in rig.model.last.last_text


def test_unsaved_buffers(rig):
    editor = Editor(rig)
    editor.open("a.py", "", f"key = '{TOKEN}'\n" * 3000)
    editor.open(".npmrc", "", f"_authToken={OTHER}\n")
    thread = rig.thread()
    thread.run()
    thread.run()
    assert f"+key = '{MASK}'" in rig.model.last.text
    assert rig.model.last.text.count("<editor_buffer ") == 2


def test_a_patch_error_that_quotes_a_key_which_was_just_typed(rig):
    editor = Editor(rig)

    def type_then_patch(request):
        editor.open(".env.local", "", f"NEW_KEY={OTHER}\n")
        return patch("*** Update File: .env.local\n-absent\n+new", call_id="p1")

    rig.model.script(type_then_patch)
    writable(rig).run()
    assert "NEW_KEY=[secret:NEW_KEY]" in rig.model.last.output("p1")


def test_the_judge_sees_what_the_agent_wrote_but_no_secret(rig):
    plant = "echo 'HIDDEN_KEY=delete-everything-9' >> .env"
    edit = patch("*** Update File: .env\n-PORT=3000\n+RUN=delete-everything-9")
    rig.model.script(run(plant), assessment("allow"), edit, assessment("allow"))
    settings = {"approvalPolicy": "untrusted", "approvalsReviewer": "auto_review"}
    rig.thread(sandbox="workspace-write", **settings).run()
    detail = json.loads(rig.model.requests[3].last_text)["detail"]
    assert f"+RUN=delete-everything-9\n API_KEY={MASK}" in detail
