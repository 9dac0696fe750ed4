"""Trust, approvals and questions, all through `vim.ui`."""

import json
import os
import signal
import tomllib

import httpx
import pytest

from protocol.conformance.agents import UNKNOWN_MODEL, part, spawn
from protocol.conformance.commands import type_in
from protocol.conformance.hooks import hook, recorded, recording, write_hooks
from protocol.conformance.mcp_fixture import McpFixture, tool
from protocol.conformance.replies import Hold, call, patch, run, say
from tests.mcp.protected import serving
from tests.network.sites import fetch, free_port, is_taken, serve, site

from .editor import on_both_versions, pause_to_read

pytestmark = pytest.mark.big

ADD = "*** Add File: new.txt\n+new"


def projects(rig):
    file = rig.home / "treadle" / "config.toml"
    return tomllib.loads(file.read_text()).get("projects") if file.exists() else None


def test_trust_is_asked_once_and_recorded(launch, model, rig):
    model.script(patch(ADD))
    editor = launch()
    editor.ask("Add it.")
    editor.respond("Do you trust", "Yes")
    editor.finishes()
    assert rig.read("new.txt") == "new\n"
    assert projects(rig) == {str(rig.workspace): {"trust_level": "trusted"}}

    later = launch()
    later.ask("Again.")
    later.finishes()
    assert later.dialog is None


def test_the_question_of_trust_waits_for_a_user_who_is_typing(launch, rig):
    rig.configure_provider(requires_openai_auth=True)
    editor = launch()
    editor.keys(":Treadle<CR>Half a")
    editor.sees("No model is set up yet.")  # This comes after the question would have.
    assert editor.dialog is None
    editor.keys(" thought.<C-s>")
    editor.is_asked("Do you trust")


def test_dismissing_the_question_of_trust_grants_nothing(launch, model, rig):
    model.script(patch(ADD))
    editor = launch()
    editor.ask("Add it.")
    editor.respond("Do you trust", None)
    editor.reviews()
    assert (rig.read("new.txt"), projects(rig)) == (None, None)


def test_a_key_that_meets_the_question_of_trust_grants_nothing(launch, rig):
    editor = launch()
    editor.lua("""
        local select = vim.ui.select
        vim.ui.select = function(items, _, choose)
          vim.ui.select = select
          choose(items[1], 1)
        end
    """)
    editor.ask("Go.")
    editor.is_asked("Too soon to have been read. Do you trust")
    assert projects(rig) is None


def test_trust_can_be_taken_back_and_given_again(editor, rig):
    rig.configure(sandbox_workspace_write={"writable_roots": [str(rig.outside)]})
    editor.open()
    for answer, title in [("No", "read-only"), ("Yes", "may edit")]:
        editor.command("Treadle trust")
        editor.respond("Do you trust", answer)
        editor.until(lambda title=title: title in editor.title, title)
    rig.model.script(run(f"touch {rig.outside}/configured"))
    editor.ask("Go.")
    editor.finishes()
    assert (rig.outside / "configured").exists()


def test_a_projects_own_settings_are_shown_before_they_count(editor, model, rig):
    rig.write(".codex/config.toml", 'model = "from-project"\n')
    editor.ask("Go.")
    editor.is_asked("Use the settings in")
    assert 'model = "from-project"' in editor.lines("treadle://project-settings")
    editor.respond("Use the settings in", "Yes")
    editor.finishes()
    assert model.last.body["model"] == "from-project"


def test_a_command_runs_once_it_is_approved(editor, model, rig):
    script = f"echo 'a b' >{rig.outside}/out\necho second line"
    model.script(run(script, escalate="It writes elsewhere."))
    editor.ask("Go.")
    prompt = editor.is_asked("Run `echo")["prompt"]
    assert "(in full in the chat)" in prompt
    assert "It writes elsewhere." in prompt
    assert editor.chat.endswith(f"```\n{script}\n```")
    assert editor.status == "Treadle: waiting"
    editor.respond("Run `echo", "Run it")
    editor.finishes()
    assert rig.read(rig.outside / "out") == "a b\n"
    editor.until(lambda: "Run this command" not in editor.chat, "the question to go")


def test_input_to_a_running_command_is_asked_about_as_input(editor, model, rig):
    model.script(
        run("sh", escalate="Why", tty=True, yield_time_ms=1), type_in("touch made; exit\n")
    )
    editor.ask("Go.")
    editor.respond("Run `sh`?", "Run it")
    editor.is_asked("Type what the chat shows into `sh`?")
    editor.sees("Type into `sh`?\n```\nType 'touch made; exit\\n' into")
    editor.respond("Type what", "Type it")
    editor.until(lambda: rig.read("made") == "", "the input to run")


def test_always_saves_a_rule_for_the_prefix(editor, model, rig):
    model.script(
        *(run(f"touch {rig.outside}/{n}", escalate="Why", prefix_rule=["touch"]) for n in "ab")
    )
    editor.ask("Go.")
    editor.respond("Run `touch", "Always run commands that start with `touch`, OUTSIDE the sandbox")
    editor.finishes()
    assert sorted(file.name for file in rig.outside.iterdir()) == ["a", "b"]
    editor.command("Treadle rules")
    editor.respond("Rules", "Allow running `touch`, OUTSIDE the sandbox · this project")
    editor.respond("Allow running", "Remove it")
    editor.is_told("Removed.")
    model.script(run(f"touch {rig.outside}/c", escalate="Why"))
    editor.ask("Again.")
    editor.is_asked("Run `touch")


def test_a_folder_is_granted_to_the_thread_and_listed(editor, model, rig):
    model.script(*(run(f"touch {rig.outside}/{n}", writable=[str(rig.outside)]) for n in "ab"))
    editor.ask("Go.")
    editor.is_asked("Run `touch")
    assert editor.chat.split("Run this command?")[1].count(str(rig.outside)) == 2
    editor.respond("Run `touch", "Run it, and allow the same again")
    editor.finishes()
    assert sorted(file.name for file in rig.outside.iterdir()) == ["a", "b"]
    editor.command("Treadle rules")
    (label,) = editor.is_asked("Rules")["labels"]
    assert label == f"Allow writing in `{rig.outside}` · this thread"


def test_a_decline_can_carry_a_reason(careful, model):
    model.script(run("touch x", "command", escalate="Why"), patch(ADD, "patch"))
    careful.ask("Go.")
    careful.respond("Run `touch", "Decline, and say")
    careful.respond("Tell the agent", None)
    careful.keys("<C-s>")
    careful.respond("Run `touch", "Decline, and say")
    careful.respond("Tell the agent", "Use a patch.")
    careful.reviews()
    careful.command("Treadle decline Call it old.txt.")
    careful.finishes()
    assert "Use a patch." in model.last.output("command")
    assert "Call it old.txt." in model.last.output("patch")


def test_a_hook_runs_only_once_it_has_been_shown_and_trusted(editor, rig):
    write_hooks(rig, UserPromptSubmit=[hook(recording(rig))])
    editor.ask("One.")
    editor.is_asked("Let this hook run")
    assert recording(rig) in editor.lines("treadle://hook")
    editor.respond("Let this hook run", None)
    editor.finishes()
    for turns, (state, answer) in enumerate([("not yet trusted", "Yes"), ("trusted", "No")], 2):
        editor.command("Treadle hooks")
        editor.respond("Hooks", f"userPromptSubmit, {state}: ")
        editor.respond("Let this hook run", answer)
        editor.is_told("from the next turn" if answer == "Yes" else "turned off")
        editor.ask(f"After {answer}.")
        editor.finishes(turns)
    assert [each["prompt"] for each in recorded(rig)] == ["After Yes."]


def test_a_host_is_allowed_for_good_and_a_port_is_opened(editor, model, rig):
    with site() as web:
        model.script(*[run(fetch(web.url))] * 2, run(serve(port := free_port())))
        editor.ask("Go.")
        editor.respond(f"Connect to `{web.authority}`?", "Always allow it in this project")
        editor.is_asked(f"It listens on port {port}")
        editor.sees("Open this command's port?")
        editor.respond("It listens", "Open it")
        editor.finishes()
    assert (len(web.seen), is_taken(port)) == (2, True)


def test_each_choice_keeps_its_number(editor, model):
    model.script(
        run("touch a", escalate="Why", prefix_rule=["touch"]), run("echo $x >b", escalate="Why")
    )
    editor.ask("Go.")
    with_rule = editor.is_asked("Run `touch")["labels"]
    editor.respond("Run `touch", "Decline")
    assert editor.is_asked("Run `echo")["labels"][:5] == with_rule[:5]
    assert with_rule[:2] == ["Run it", "Decline"]
    assert with_rule[5].startswith("Always")


def test_a_repeated_key_approves_nothing_unread(editor, model, rig):
    model.script(*(run(f"touch {rig.outside}/{name}", escalate="Why") for name in "ab"))
    editor.command("Treadle ask Go.")
    editor.is_told("Waiting for you")
    pause_to_read()
    editor.lua("""
        _G.held_key = vim.uv.new_timer()
        held_key:start(0, 30, vim.schedule_wrap(function() vim.cmd('Treadle accept') end))
    """)
    editor.until(lambda: len(editor.events("TreadleWaiting")) == 2, "the second request")
    pause_to_read()
    editor.is_told("Too soon to have been read.")
    editor.lua("held_key:stop()")
    pause_to_read()
    assert [file.name for file in rig.outside.iterdir()] == ["a"]
    editor.command("Treadle accept")
    editor.finishes()
    assert (rig.outside / "b").exists()


def test_a_key_that_meets_a_dialog_as_it_opens_approves_nothing(editor, model, rig):
    model.script(run(f"touch {rig.outside}/out", escalate="Why"))
    editor.lua("vim.ui.select = function(items, _, choose) choose(items[1], 1) end")
    editor.ask("Go.")
    editor.is_told("Too soon to have been read.")
    assert (editor.status, rig.read(rig.outside / "out")) == ("Treadle: waiting", None)


def test_accept_shows_what_waits_in_a_hidden_chat(editor, model, rig):
    model.script(run(f"touch {rig.outside}/unseen", escalate="Why"))
    editor.lua("vim.cmd('Treadle ask Go.'); vim.cmd('Treadle toggle')")
    editor.is_told("Waiting for you")
    pause_to_read()
    editor.command("Treadle accept")
    editor.is_asked("Run `touch")
    assert editor.chat.endswith(f"touch {rig.outside}/unseen\n```")
    assert not (rig.outside / "unseen").exists()


@on_both_versions
def test_accept_shows_a_request_that_is_scrolled_out_of_sight(editor, model, rig):
    hold = Hold()
    model.script([say("Line.\n\n" * 60), hold, run(f"touch {rig.outside}/out", escalate="Why")])
    editor.ask("Go.")
    editor.sees("Line.")
    editor.keys("<Esc><C-w>kgg<C-w>h")
    hold.release()
    editor.is_told("Waiting for you")
    pause_to_read()
    editor.command("Treadle accept")
    editor.is_asked("Run `touch")
    assert not (rig.outside / "out").exists()


@pytest.mark.parametrize("step", [patch(ADD), run("touch x", escalate="Why")])
def test_a_user_who_begins_to_type_as_a_request_comes_keeps_the_keyboard(careful, model, step):
    model.script(step)
    careful.command("autocmd User TreadleWaiting call timer_start(20, {-> nvim_input('and also')})")
    careful.ask("Go.")
    careful.is_told("Waiting for you")
    assert (careful.prompt, careful.dialog, careful.shown("after")) == ("and also", None, None)


@on_both_versions
@pytest.mark.parametrize(("before", "keys"), [("", "gadgets, é"), ("<Esc>", "igadgets, é")])
def test_a_proposal_gives_way_to_a_user_who_types_as_it_opens(careful, model, rig, before, keys):
    model.script(patch(ADD))
    typing = f"call timer_start(20, {{-> nvim_input('{keys}')}})"
    careful.command(f"autocmd TabNewEntered * ++once {typing}")
    careful.ask("Go.")
    careful.keys(before)
    careful.is_told("Waiting for you")
    careful.until(lambda: careful.prompt == "gadgets, é", "the keys in the prompt")
    assert (careful.eval("tabpagenr('$')"), careful.status) == (1, "Treadle: waiting")
    careful.keys("<Esc>:Treadle answer<CR>")
    careful.reviews()
    careful.keys("ga")
    careful.finishes()
    assert rig.read("new.txt") == "new\n"


def test_a_proposal_that_is_withdrawn_as_it_opens_is_not_said_to_wait(careful, model):
    model.script(patch(ADD))
    careful.open()
    crash = f"vim.uv.kill({careful.server_pid()}, 9)"
    typing = "vim.defer_fn(function() vim.api.nvim_input('gadgets') end, 300)"
    careful.command(f"autocmd TabNewEntered * ++once lua {crash}; {typing}")
    careful.ask("Go.")
    careful.until(lambda: careful.prompt == "gadgets", "the keys in the prompt")
    careful.sees("The server stopped")
    assert not any("Waiting for you" in each for each in careful.notices)


def test_a_reason_for_a_request_that_has_gone_is_kept(editor, model):
    model.script(run("touch x", escalate="Why"))
    editor.ask("Go.")
    editor.respond("Run `touch", "Decline, and say")
    editor.is_asked("Tell the agent")
    os.kill(editor.server_pid(), signal.SIGKILL)
    editor.sees("The server stopped")
    editor.respond("Tell the agent", "Use pnpm.")
    editor.is_told("no longer open")
    assert editor.prompt == "Use pnpm."


def test_an_answer_to_a_question_that_has_gone_is_kept(editor, model):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    question = {"id": "wall", "header": "Wall", "question": "Which colour?", "options": options}
    model.script(call("request_user_input", {"questions": [question]}))
    editor.ask("/plan")
    editor.until(lambda: "planning" in editor.title, "plan mode")
    editor.ask("Paint.")
    editor.respond("Which colour?", "Something else")
    editor.command("Treadle stop")
    editor.finishes()
    editor.respond("Which colour?", "Green")
    editor.is_told("no longer open")
    assert editor.prompt == "Which colour? Green"


def test_the_chat_ends_with_the_request_that_is_being_answered(editor, model, rig):
    rig.configure(model=UNKNOWN_MODEL)
    hold = Hold()
    part(rig, "Help.", [hold, run("touch second", escalate="Why")])
    model.script(spawn("Help."), run("touch first", escalate="Why"))
    editor.ask("Go.")
    editor.respond("Run `touch first", None)
    hold.release()
    editor.until(lambda: len(editor.events("TreadleWaiting")) == 2, "both requests")
    editor.command("Treadle answer")
    editor.is_asked("Run `touch first")
    assert editor.chat.endswith("```\ntouch first\n```")
    editor.respond("Run `touch first", "Decline")
    editor.is_asked("Run `touch second")
    assert editor.chat.endswith("```\ntouch second\n```")


def test_a_commit_is_granted_inside_the_sandbox(editor, model, rig):
    rig.write("a.txt", "one\n")
    rig.git("add", ".")
    model.script(run("git -c user.name=A -c user.email=a@example.invalid commit -m Begin"))
    editor.ask("Commit.")
    assert "outside" not in editor.is_asked("Run `git")["prompt"].lower()
    editor.respond("Run `git", "Run it")
    editor.finishes()
    assert rig.git("log", "--format=%s").strip() == "Begin"


def test_a_dismissed_approval_waits_and_can_be_declined(editor, model, rig):
    model.script(run(f"touch {rig.outside}/out", escalate="Why"), say("Very well."))
    editor.ask("Go.")
    editor.respond("Run `touch", None)
    editor.keys("<C-s>")
    editor.respond("Run `touch", "Decline")
    editor.sees("Very well.")
    assert "· declined" in editor.chat
    assert not (rig.outside / "out").exists()


@pytest.mark.parametrize("busy", ["<Esc><C-w>hi", "half a thought"])
def test_no_dialog_catches_keys_that_are_meant_for_something_else(editor, model, rig, busy):
    hold = Hold()
    model.script([hold, run(f"touch {rig.outside}/out", escalate="Why")])
    editor.ask("Go.")
    editor.keys(busy)
    hold.release()
    editor.is_told("Waiting for you")
    assert editor.dialog is None
    hint = editor.lua("""
        local prompt = vim.fn.bufnr('treadle://prompt/1')
        return vim.api.nvim_buf_call(prompt, require('treadle.panel').hint)
    """)
    assert hint == ("Waiting · :Treadle answer" if editor.prompt else "Waiting · CTRL-S answers")
    assert editor.events("TreadleWaiting")[0]["kind"] == "command"
    pause_to_read()
    editor.command("Treadle accept")
    editor.finishes()
    assert (rig.outside / "out").exists()


def test_accept_shows_what_waits_in_another_chat(editor, model, rig):
    model.script(run(f"touch {rig.outside}/unseen", escalate="Why"))
    editor.command("Treadle ask Go.")
    editor.is_told("Waiting for you")
    editor.command("Treadle new")
    editor.command("Treadle accept")
    editor.until(lambda: editor.dialog or editor.events("TreadleTurnCompleted"), "an outcome")
    assert not (rig.outside / "unseen").exists()
    editor.sees("Run this command?")
    editor.respond("Run `touch", "Run it")
    editor.finishes()
    assert (rig.outside / "unseen").exists()


def test_a_reason_for_what_waits_in_another_chat_is_kept(editor, model):
    model.script(run("touch x", escalate="Why"))
    editor.command("Treadle ask Go.")
    editor.is_told("Waiting for you")
    editor.command("Treadle new")
    editor.command("Treadle decline Use pnpm.")
    editor.is_asked("Run `touch")
    editor.sees("Run this command?")
    assert editor.prompt == "Use pnpm."


def test_the_answers_in_a_dismissed_form_go_to_the_prompt(editor, model, rig):
    fields = {"city": {"type": "string", "title": "Where"}, "seats": {"type": "integer"}}
    form = {"type": "object", "properties": fields}
    trips = McpFixture(rig, "trips", [tool("book")], {"required": True})
    model.script(trips.use("book", "c1", elicit={"message": "Details?", "requestedSchema": form}))
    editor.ask("Book.")
    editor.respond("trips: Details?", "Answer")
    editor.respond("Where", "Oslo")
    editor.respond("seats", None)
    editor.is_told("Your answers are in the prompt.")
    assert (editor.prompt, editor.status) == ("Where: Oslo", "Treadle: waiting")


def test_the_answers_before_a_dismissed_question_go_to_the_prompt(editor, model):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    questions = [
        {"id": name, "header": name, "question": f"Which {name}?", "options": options}
        for name in ("wall", "door")
    ]
    model.script(call("request_user_input", {"questions": questions}))
    editor.ask("/plan")
    editor.until(lambda: "planning" in editor.title, "plan mode")
    editor.ask("Paint.")
    editor.respond("Which wall?", "Something else")
    editor.respond("Which wall?", "Green")
    editor.respond("Which door?", None)
    editor.is_told("Your answers are in the prompt.")
    assert editor.prompt == "Which wall? Green"


def test_an_answer_that_comes_after_stop_does_nothing(editor, model, rig):
    model.script(run(f"touch {rig.outside}/out", escalate="Why"))
    editor.ask("Go.")
    editor.is_asked("Run `touch")
    editor.command("Treadle stop")
    editor.until(lambda: editor.status == "Treadle: idle", "the turn to stop")
    editor.respond("Run `touch", "Run it")
    editor.is_told("no longer open")
    assert not (rig.outside / "out").exists()


def test_the_models_questions_are_answered_in_plan_mode(editor, launch, model):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    questions = [
        {"id": name, "header": name, "question": f"Which {name}?", "options": options}
        for name in ("wall", "door")
    ]
    model.script(call("request_user_input", {"questions": questions}, call_id="q"))
    editor.ask("/plan")
    editor.until(lambda: "planning" in editor.title, "plan mode")
    editor.ask("Paint.")
    editor.sees("Paint.\n\n## Agent\n\nWhich wall?")
    editor.respond("Which wall?", "Blue: Cool")
    editor.respond("Which door?", "Something else")
    editor.respond("Which door?", "Green")
    editor.finishes()
    assert json.loads(model.last.output("q")) == {
        "answers": {"wall": {"answers": ["Blue"]}, "door": {"answers": ["Green"]}}
    }
    answered = "- Which wall?\n  You: Blue\n- Which door?\n  You: Green"
    editor.sees(answered)
    later = launch()
    later.command("Treadle resume")
    later.sees(f"## Agent\n\n{answered}")


def test_an_mcp_call_is_approved_and_its_form_filled_in(editor, model, rig):
    fields = {
        "aisle": {"type": "boolean"},
        "city": {"type": "string", "title": "Where"},
        "extras": {"type": "array", "items": {"type": "string", "enum": ["meal", "bag"]}},
        "note": {"type": "string"},
        "seats": {"type": "integer"},
    }
    form = {"type": "object", "properties": fields, "required": ["city", "seats"]}
    trips = McpFixture(rig, "trips", [tool("book", read_only=False)], {"required": True})
    model.script(trips.use("book", "c1", elicit={"message": "Details?", "requestedSchema": form}))
    editor.ask("Book.")
    editor.respond("trips: ", "Allow")
    editor.respond("trips: Details?", "Answer")
    editor.respond("aisle", "No")
    editor.respond("Where", "Oslo")
    editor.respond("extras", "bag")
    editor.respond("extras", "Done")
    editor.respond("note", "")
    editor.respond("seats", "1.5")
    editor.respond("seats", "2")
    editor.sees("✓ Tool `trips.book`")
    editor.finishes()
    content = {"aisle": False, "city": "Oslo", "extras": ["bag"], "seats": 2}
    assert json.dumps({"action": "accept", "content": content}) in model.last.output("c1")


def test_stop_at_a_question_between_turns_does_not_stop_the_next(editor, rig):
    McpFixture(rig, "trips", [tool("book")], {"required": True})
    question = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    editor.open()
    calling = """
        local params, chat = ..., require('treadle.chats').current()
        require('treadle.async').run(function() chat:request('mcpServer/tool/call', params) end)
    """
    editor.lua(calling, {"server": "trips", "tool": "book", "arguments": {"elicit": question}})
    editor.respond("trips: Sure?", None)
    editor.keys("<C-c>")
    editor.is_told("No turn is running.")
    editor.command("Treadle decline")
    editor.ask("Go on.")
    editor.finishes()
    assert editor.events("TreadleTurnCompleted")[0]["status"] == "completed"


def test_an_mcp_server_is_signed_in_to(editor, rig):
    with serving() as issuer:
        rig.configure(mcp_servers={"web": {"url": issuer.url, "startup_timeout_sec": 120}})
        editor.lua("vim.ui.open = function(address) _G.opened = address end")
        editor.open()
        editor.sees("The MCP server web did not start.")
        editor.command("Treadle mcp")
        editor.respond("MCP servers", "web · needs you to sign in")
        editor.respond("web · ", "Sign in")
        page = editor.until(lambda: editor.lua("return opened"), "the browser")
        httpx.get(page, follow_redirects=True, trust_env=False, timeout=60).raise_for_status()
        editor.sees("Signed in to web.")
        assert "did not start" not in editor.chat
