// Setting up real llama.cpp, which wants a key, with nothing but the extension's own questions.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { after, before, test } from "node:test";

import { Editor, eventually, required } from "../browser/editor";

const PORT = 8480;
const ADDRESS = `http://127.0.0.1:${PORT}`;
const ANSWER_MS = 90_000;
const KEY = "llama-key";
const CONFIG = "codex/treadle/config.toml";

const editor = new Editor();
let llama: ChildProcess | undefined;

before(async () => {
  editor.write("project/notes.txt", "");
  // Short instructions and few tools, since one processor reads a prompt slowly.
  editor.write("codex/brief.md", "Do as the user says.\n");
  editor.write(
    "codex/config.toml",
    `sandbox_mode = "read-only"
approval_policy = "never"
model_instructions_file = "brief.md"
features.shell_tool = false
features.view_image = false
`,
  );
  const settings = { "treadle.path": required("TREADLE_TEST_EXECUTABLE") };
  await editor.launch(settings, "--disable-workspace-trust");
  await editor.open("folder", "project");
  await editor.toggleChat();
});

after(async () => {
  llama?.kill();
  await editor.close();
});

async function startLlama(): Promise<void> {
  const options = `--host 127.0.0.1 --port ${PORT} -c 8192 -np 1 -t 1 --temp 0 -n 24 --api-key ${KEY}`;
  const model = ["-m", required("TREADLE_TEST_GGUF"), "--alias", "starter"];
  const program = required("TREADLE_TEST_LLAMA_SERVER");
  llama = spawn(program, [...model, ...options.split(" ")], { stdio: "ignore" });
  await eventually(async () => assert.ok((await fetch(`${ADDRESS}/health`)).ok));
}

function refusal(text: RegExp): Promise<void> {
  return editor.page.locator(".quick-input-message", { hasText: text }).waitFor();
}

async function talkOver(
  api: string,
  wire: string,
  country: string,
  capital: string,
): Promise<void> {
  await editor.choice(api).waitFor();
  await editor.photograph("apis");
  await editor.choose(api);
  await editor.choose("starter");
  await eventually(() => assert.ok(editor.read(CONFIG).includes(`wire_api = "${wire}"`)));
  await editor.button("Model: starter").waitFor();
  await editor.send(`What is the capital of ${country}?`);
  await editor.chat.locator(".row.message", { hasText: capital }).waitFor({ timeout: ANSWER_MS });
  await editor.rests();
  assert.match(
    (await editor.chat.locator(".meter").getAttribute("title")) ?? "",
    /of 8,192 tokens/,
  );
}

test("llama.cpp is set up with a key, over Chat Completions and then over Messages", () =>
  editor.reporting(async () => {
    await editor.button("Use a Local Model or an Address").click();
    await editor.choose("Another server");
    await editor.answerPicker("The server's address", ADDRESS);
    await refusal(/reach|connect/i);
    await editor.photograph("dead-address");
    await startLlama();
    await editor.page.keyboard.press("Enter");
    await editor.answerPicker("The server asks for an API key", "wrong");
    await refusal(/Invalid API Key/i);
    await editor.photograph("wrong-key");
    assert.ok(!existsSync(editor.path(CONFIG)));
    await editor.fillPicker(KEY);
    await editor.page.keyboard.press("Enter");
    await talkOver("Chat Completions", "chat", "France", "Paris");

    const address = `base_url = "${ADDRESS}/v1"`;
    editor.write(
      CONFIG,
      editor.read(CONFIG).replace(address, `${address}\nstream_max_retries = 7`),
    );
    await editor.command("Treadle: Set Up a Model");
    await editor.choice(ADDRESS).waitFor();
    await editor.photograph("providers");
    await editor.choose(ADDRESS);
    await editor.answerPicker("The server's address", `${ADDRESS}/v1`);
    await editor.answerPicker("API key", "");
    await talkOver("Anthropic's Messages", "anthropic", "Japan", "Tokyo");
    await editor.sees("Paris");
    assert.match(editor.read(CONFIG), /stream_max_retries = 7/);
    assert.equal(editor.read(CONFIG).match(/base_url/g)?.length, 1);
    assert.ok(!editor.read(CONFIG).includes(KEY));
  }));
