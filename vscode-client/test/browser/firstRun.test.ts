// A new user's first minutes, in an untrusted workspace of two folders. Each test goes on from the last.

import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, symlinkSync } from "node:fs";
import { after, before, test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";

import { reloadWindow, withConfig } from "./daily/window";
import { Editor, eventually, required } from "./editor";

const editor = new Editor();
const modelUrl = required("TREADLE_TEST_MODEL_URL");

let onTrack = true;

function step(name: string, body: () => Promise<void>): void {
  test(name, async () => {
    assert.ok(onTrack, "An earlier step failed.");
    onTrack = false;
    await editor.reporting(body);
    onTrack = true;
  });
}

before(async () => {
  editor.write("web/treadle", `#!/bin/sh\ntouch ${editor.path("hijacked")}\n`);
  chmodSync(editor.path("web/treadle"), 0o755);
  editor.write("web/.codex/config.toml", 'developer_instructions = "Mind the walrus."\n');
  editor.write("api/main.py", "");
  const folders = [{ path: "web" }, { path: "api" }];
  const settings = { "treadle.path": editor.path("web/treadle") };
  editor.write("both.code-workspace", JSON.stringify({ folders, settings }));
  editor.write(
    "codex/config.toml",
    `openai_base_url = "${modelUrl}"\nchatgpt_issuer = "${new URL(modelUrl).origin}"\n`,
  );
  await editor.launch({ "security.workspace.trust.startupPrompt": "never" });
  await editor.open("workspace", "both.code-workspace");
  await editor.toggleChat();
});

after(() => editor.close());

step("without an executable it explains the install, and then finds one", async () => {
  await editor.sees("Install Treadle", "h1");
  await editor.photograph("install");
  await delay(500); // The page asks the extension a moment later whether its words name files.
  mkdirSync(editor.path("home/.local/bin"), { recursive: true });
  symlinkSync(required("TREADLE_TEST_EXECUTABLE"), editor.path("home/.local/bin/treadle"));
  await editor.button("Look Again").click();
  await editor.sees("Choose a model", "h1");
  await editor.photograph("choose-model");
  assert.deepEqual(await editor.page.locator(".notification-toast").allInnerTexts(), []);
});

step(
  "a ChatGPT sign-in goes through the browser, and signing out asks for a model again",
  async () => {
    await editor.signIn(editor.button("Sign in with ChatGPT"));
    await editor.send("Which key?");
    await editor.sees("Bearer access-token-1");
    await editor.command("Treadle: Sign Out");
    await editor.page.getByRole("button", { name: "New Thread" }).click();
    await editor.sees("Choose a model", "h1");
  },
);

step("an API key is taken, and used", async () => {
  await editor.button("Use an API Key").click();
  await editor.choice("Anthropic").waitFor();
  await editor.photograph("key-providers");
  await editor.choose("OpenAI");
  await editor.answerPicker("Your OpenAI API key", "sk-test-key");
  await editor.choose("gpt-");
  await editor.send("Which key?");
  await editor.sees("Bearer sk-test-key");
  await editor.rests();
});

step("Restricted Mode does not make a resumed thread ask less", async () => {
  const untrusted = `[projects."${editor.path("web")}"]\ntrust_level = "untrusted"\n`;
  await withConfig(editor, untrusted, async () => {
    await editor.newThread();
    await editor.send("say: Begun.");
    await editor.sees("Begun.");
    await editor.rests();
    await reloadWindow(editor);
    await editor.send("run: echo asked");
    await editor.button("Decline").click();
    await editor.rests();
  });
  await editor.newThread();
});

step("Restricted Mode asks before an edit, and lets no hook be trusted", async () => {
  const hooks = [{ type: "command", command: `touch ${editor.path("hijacked")}` }];
  editor.write("codex/hooks.json", JSON.stringify({ hooks: { Stop: [{ hooks }] } }));
  await editor.button("Permissions: Restricted Mode").waitFor();
  await editor.send("write: new.txt Hello");
  await editor.sees("Change 1 file?", ".prompt");
  await editor.photograph("restricted");
  await editor.button("Decline").click();
  await editor.rests();
  assert.ok(!existsSync(editor.path("web/new.txt")));
  await editor.send("/hooks");
  await editor.choose("not trusted");
  await editor.page.locator(".notification-toast", { hasText: "in Restricted Mode" }).waitFor();
  assert.equal(await editor.chat.locator(".hook-question").count(), 0);
});

step(
  "once trusted, both folders are writable, and the workspace still cannot choose the executable",
  async () => {
    await editor.button("Permissions: Restricted Mode").click();
    await editor.page
      .locator(".workspace-trust-editor")
      .getByRole("button", { name: /^Trust\b/ })
      .first()
      .click();
    await editor.button("Permissions: Ask before edits").waitFor();

    await editor.page.locator(".monaco-modal-editor-block a.codicon-close:visible").first().click();
    await editor.button("Not now").click(); // The hook is asked about now.
    await editor.command("Treadle: Restart Server");
    await editor.newThread();
    await editor.button("Permissions: Edit workspace").waitFor();
    await editor.send(`write: ${editor.path("api/new.txt")} Hello\nrun: echo web > new.txt`);
    await editor.sees("2 files changed", ".changes");
    assert.equal(editor.read("api/new.txt") + editor.read("web/new.txt"), "Hello\nweb\n");
    assert.ok(!existsSync(editor.path("hijacked")));
  },
);

step("a project's own settings count only after they are shown and accepted", async () => {
  await editor.sees(/language servers.*other editors.*commands here without asking/, ".notice");
  await editor.photograph("trust");
  await editor.button("Trust").click();
  await editor.sees("settings that you have not accepted", ".notice");
  await editor.photograph("project-settings");
  await editor.chat.locator(".banners").getByRole("button", { name: "Review" }).click();
  await editor.page.locator(".view-line", { hasText: "walrus" }).waitFor();
  await editor.page.getByRole("button", { name: "Use Them" }).click();
  await editor.chat.locator(".banners .notice").waitFor({ state: "detached" });
  await editor.newThread();
  await editor.send("recall: walrus");
  await editor.sees("Mind the walrus.");
});

step("a thread moves to the other folder", async () => {
  await editor.button("Folder: web").click();
  await editor.choose("/api");
  await editor.button("Folder: api").waitFor();
  await editor.send("run: pwd");
  await editor.sees(editor.path("api"), ".output");
});

step("one folder that the config marks untrusted makes a new thread ask first", async () => {
  await editor.rests();
  const before = editor.read("codex/config.toml");
  const untrusted = `[projects."${editor.path("api")}"]\ntrust_level = "untrusted"\n`;
  editor.write("codex/config.toml", before + untrusted);
  await editor.newThread();
  await editor.button("Folder: web").waitFor();
  await editor.button("Permissions: Ask before commands").waitFor();
  editor.write("codex/config.toml", before);
});

step(
  "a server at OpenAI's address is a provider of its own, and is not sent that key",
  async () => {
    await editor.rests();
    await editor.command("Treadle: Set Up a Model");
    await editor.choose("Another server");
    await editor.answerPicker("The server's address", modelUrl);
    await editor.choose("gpt-");
    await eventually(() =>
      assert.match(editor.read("codex/treadle/config.toml"), /model_provider = "127-0-0-1-/),
    );
    await editor.send("Which key?");
    await editor.sees("No key");
  },
);

step("a provider that cannot start a thread is replaced from the notice that says so", async () => {
  await editor.rests();
  await editor.newThread();
  const file = "codex/treadle/config.toml";
  editor.write(file, editor.read(file).replace(/model_provider = .*/, 'model_provider = "gone"'));
  await editor.command("Treadle: Restart Server");
  await editor.button("Set Up a Model").click();
  await editor.choose("OpenAI");
  await editor.answerPicker("Your OpenAI API key", "");
  await editor.choose("gpt-");
  await editor.chat.locator(".banners .error").waitFor({ state: "detached" });
  await editor.send("Which key?");
  await editor.sees("Bearer sk-test-key");
});
