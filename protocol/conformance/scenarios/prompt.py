"""What the model is sent"""

import base64

from ..exchange import text_of
from ..expect import (
    Json,
    expect,
    expect_equal,
    expect_in,
    expect_like,
    expect_not_in,
    expect_order,
    only,
)
from ..replies import call, run
from ..rig import Rig
from ..rules import scenario

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDw"
    "AEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SKILL = "---\nname: knots\ndescription: How to tie a bowline\n---\nMake a small loop first.\n"


def images(parts: list[dict[str, str]]) -> list[str]:
    return [part["image_url"][:11] for part in parts if part["type"] == "input_image"]


@scenario("PROMPT-1", "core")
def the_endpoint_comes_from_config(rig: Rig) -> None:
    """Requests are POSTed to the provider's `/responses` with its key as a bearer token, and
    with its extra headers and query parameters."""
    rig.env["SCRIPTED_KEY"] = "sesame"
    rig.configure_provider(
        env_key="SCRIPTED_KEY", http_headers={"X-Team": "blue"}, query_params={"api-version": "7"}
    )
    rig.thread().run()
    request = rig.model.last
    expect_equal((request.method, request.target), ("POST", "/v1/responses?api-version=7"))
    expect_like(request.headers, {"authorization": "Bearer sesame", "x-team": "blue"})


@scenario("PROMPT-2", "core")
def requests_are_stateless(rig: Rig) -> None:
    """Each request streams, has `store: false` and no `previous_response_id`, asks for encrypted
    reasoning, and carries the whole history under the thread's own `prompt_cache_key`."""
    thread = rig.thread()
    thread.run("First")
    thread.run("Second")
    for request in rig.model.requests:
        expect_like(request.body, {"stream": True, "store": False, "prompt_cache_key": thread.id})
        expect_equal(request.body.get("previous_response_id"), None)
        expect_in("reasoning.encrypted_content", request.body["include"])
    expect_equal(
        [text_of(item) for item in rig.model.last.input[-3:]], ["First", "Done.", "Second"]
    )


@scenario("PROMPT-3", "core")
def the_first_request_has_a_fixed_order(rig: Rig) -> None:
    """The first request has developer messages with the permissions and the developer's
    instructions, then user messages with AGENTS.md, the environment (cwd and shell), and last
    the user's own message."""
    rig.write("AGENTS.md", "Project rules")
    rig.thread(developerInstructions="Developer rules", sandbox="workspace-write").run("Hello")
    request = rig.model.last
    developer, user = ("\n".join(request.messages(role)) for role in ("developer", "user"))
    expect_in("Developer rules", developer)
    expect_in("<permissions instructions>", developer)
    expect_order(user, "Project rules", "<environment_context>", f"<cwd>{rig.workspace}</cwd>")
    expect_in("<shell>", user)
    roles = [item["role"] for item in request.input]
    expect_equal((roles, request.last_text), (sorted(roles), "Hello"))


@scenario("PROMPT-4", "treadle")
def each_part_is_its_own_message(rig: Rig) -> None:
    """The base prompt is in `instructions`. `input` is five messages: the permissions with the
    writable folders, the developer's instructions, AGENTS.md followed by the skills, the
    environment, and the user's message."""
    rig.configure(developer_instructions="Developer rules")
    rig.write("AGENTS.md", "Project rules")
    rig.write(rig.home / "skills/knots/SKILL.md", SKILL)
    rig.thread(sandbox="workspace-write").run("Hello")
    request = rig.model.last
    expect(request.body.get("instructions"), "base instructions", request.body.get("instructions"))
    expect_equal([item["role"] for item in request.input], ["developer"] * 2 + ["user"] * 3)
    permissions, developer, project, environment, message = map(text_of, request.input)
    expect_order(permissions, "<permissions instructions>", str(rig.workspace))
    expect_order(project, "Project rules", "How to tie a bowline")
    expect_in("<environment_context>", environment)
    expect_equal((developer, message), ("Developer rules", "Hello"))


@scenario("PROMPT-5", "core")
def base_instructions_can_be_replaced(rig: Rig) -> None:
    """`model_instructions_file` replaces the base instructions, and a thread's
    `baseInstructions` replace those."""
    rig.configure(model_instructions_file=str(rig.write(rig.outside / "base.md", "From the file")))
    rig.thread().run()
    expect_equal(rig.model.last.text.strip().splitlines()[0], "From the file")
    rig.thread(baseInstructions="From the client").run()
    expect_equal(rig.model.last.text.strip().splitlines()[0], "From the client")
    expect_not_in("From the file", rig.model.last.text)


@scenario("PROMPT-6", "core")
def instruction_files_go_from_general_to_specific(rig: Rig) -> None:
    """Instructions come from the home, then from each folder from the git root down to the cwd:
    its `AGENTS.override.md`, else `AGENTS.md`, else a name in `project_doc_fallback_filenames`."""
    rig.configure(project_doc_fallback_filenames=["TEAM.md"])
    used = [f"{rig.home}/AGENTS.md", "AGENTS.md", "a/AGENTS.override.md", "a/b/TEAM.md"]
    unused = ["../AGENTS.md", "TEAM.md", "a/AGENTS.md", "a/b/c/AGENTS.md", "z/AGENTS.md"]
    for path in (*used, *unused):
        rig.write(path, f"[text of {path}]")
    thread = rig.thread(cwd=rig.workspace / "a/b")
    thread.run()
    expect_order(rig.model.last.text, *(f"[text of {path}]" for path in used))
    expect_equal([path for path in unused if f"[text of {path}]" in rig.model.last.text], [])
    expect_equal(thread.opened["instructionSources"], [str(rig.workspace / path) for path in used])


@scenario("PROMPT-7", "core")
def instruction_files_have_a_limit(rig: Rig) -> None:
    """A project's instructions are cut at `project_doc_max_bytes`, which is 32 KiB by default."""
    rig.write("AGENTS.md", "EARLY " + "x" * 32_000 + " WITHIN " + "x" * 1000 + " BEYOND")
    rig.thread().run()
    expect_in("WITHIN", rig.model.last.text)
    expect_not_in("BEYOND", rig.model.last.text)
    rig.thread(config={"project_doc_max_bytes": 100}).run()
    expect_in("EARLY", rig.model.last.text)
    expect_not_in("WITHIN", rig.model.last.text)


@scenario("PROMPT-8", "robust")
def a_mention_reaches_the_model(rig: Rig) -> None:
    """The model is given the path of a file that the input mentions."""
    path = str(rig.write("src/parser.py", ""))
    rig.thread().run(
        [{"type": "text", "text": "Explain"}, {"type": "mention", "name": "parser", "path": path}]
    )
    expect_in("src/parser.py", "\n".join(rig.model.last.messages("user")))


@scenario("PROMPT-9", "core")
def tools_are_offered(rig: Rig) -> None:
    """The tools include a shell, `apply_patch`, `view_image` and `web_search` without live
    access. Function tools have `strict: false`."""
    rig.model.script(run("true"))
    rig.thread().run()
    tools = rig.model.last.tools
    expect_like(tools, {"apply_patch": {}, "view_image": {}})
    expect_like(tools, {"web_search": {"external_web_access": False}})
    functions = [tool for tool in tools.values() if tool["type"] == "function"]
    expect_equal({tool["strict"] for tool in functions}, {False})


@scenario("PROMPT-10", "treadle")
def an_unknown_model_gets_plain_tools(rig: Rig) -> None:
    """A model of unknown name gets only function tools, among them `read`, `edit`, `write`,
    `update_plan` with `plan` and `explanation`, and `shell` with `command`, `workdir` and
    `timeout_ms`."""
    rig.thread(model="some-open-model").run()
    tools = rig.model.last.tools
    expect_equal({tool["type"] for tool in tools.values()}, {"function"})
    for name, parameters in {
        "read": ["path", "offset", "limit"],
        "edit": ["path", "old_string", "new_string", "replace_all"],
        "write": ["path", "content"],
        "update_plan": ["plan", "explanation"],
        "shell": ["command", "workdir", "timeout_ms"],
    }.items():
        properties: Json = {parameter: {} for parameter in parameters}
        expect_like(tools, {name: {"parameters": {"properties": properties}}})


@scenario("PROMPT-11", "core")
def output_schema_holds_for_one_turn(rig: Rig) -> None:
    """`outputSchema` becomes a strict `text.format`, for that turn only. `effort` and `summary`
    become `reasoning`."""
    schema = {"type": "object", "properties": {}, "additionalProperties": False, "required": []}
    thread = rig.thread()
    thread.run(outputSchema=schema, effort="low", summary="detailed")
    body = rig.model.last.body
    expect_like(body["text"]["format"], {"type": "json_schema", "strict": True, "schema": schema})
    expect_like(body["reasoning"], {"effort": "low", "summary": "detailed"})
    thread.run()
    expect_not_in("format", rig.model.last.body.get("text") or {})


@scenario("PROMPT-12", "core")
def images_reach_the_model(rig: Rig) -> None:
    """An image reaches the model as a data URL: one in the input, one in a file that the input
    names, and one that the model opens with `view_image`, which is an `imageView` item."""
    path = str(rig.write("pixel.png", base64.b64decode(PIXEL)))
    rig.model.script(call("view_image", {"path": path}))
    inline = {"type": "image", "url": f"data:image/png;base64,{PIXEL}"}
    turn = rig.thread().run([inline, {"type": "localImage", "path": path}])
    first, second = rig.model.requests
    expect_equal(images(first.input[-1]["content"]), ["data:image/"] * 2)
    expect_equal(images(second.input[-1]["output"]), ["data:image/"])
    expect_equal(only(turn.items("imageView"))["path"], path)
