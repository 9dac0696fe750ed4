// The window that the daily tests share: a small project, a scripted model, a skill and an MCP server.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";

import { type Editor, eventually, required } from "../editor";

export async function openShop(editor: Editor, preferences: object = {}): Promise<void> {
  cpSync("test/browser/shop", editor.path("shop"), { recursive: true });
  editor.write(
    "codex/config.toml",
    `model = "gpt-5.5"
model_provider = "scripted"
model_reasoning_effort = "medium"
[model_providers.scripted]
base_url = "${required("TREADLE_TEST_MODEL_URL")}"
[mcp_servers.desk]
command = "${required("TREADLE_TEST_PYTHON")}"
args = ["${required("TREADLE_TEST_MCP_SERVER")}"]
startup_timeout_sec = 90
`,
  );
  editor.write(
    "codex/skills/tidy/SKILL.md",
    "---\nname: tidy\ndescription: Tidy code\n---\nSort the imports.\n",
  );
  const settings = {
    "files.trimTrailingWhitespace": true,
    "treadle.path": required("TREADLE_TEST_EXECUTABLE"),
    "treadle.arguments": ["-c", `window=${editor.root}`],
  };
  await editor.launch({ ...settings, ...preferences }, "--disable-workspace-trust");
  await editor.open("folder", "shop");
  await editor.toggleChat();
  await editor.box.waitFor();
  await editor.button("No thanks").click();
}

/** A new, empty thread and no editors, whatever the last test left. */
export async function clearDesk(editor: Editor): Promise<void> {
  await editor.page.keyboard.press("Escape");
  if (await editor.page.locator(".tabs-container .tab").count()) {
    await editor.command("View: Close All Editors");
  }
  await editor.box.fill("");
  await editor.newThread();
}

/** Runs `body` with more in the user's config. That, and any default that it chose, is taken back. */
export async function withConfig(editor: Editor, more: string, body: () => Promise<void>) {
  const [users, ours] = ["codex/config.toml", "codex/treadle/config.toml"];
  const before = editor.read(users);
  const chosen = existsSync(editor.path(ours)) ? editor.read(ours) : "";
  editor.write(users, before + more);
  try {
    await body();
  } finally {
    editor.write(users, before);
    editor.write(ours, chosen);
  }
  // An unused thread would be kept for the next test, with these settings.
  await editor.send("say: Used.");
  await editor.rests();
}

export function draftIs(editor: Editor, text: string): Promise<void> {
  return eventually(async () => assert.equal(await editor.box.inputValue(), text));
}

/** This window's server, known by the argument that only it was given. */
export function serverPid(editor: Editor): number {
  return Number(execFileSync("pgrep", ["-f", `app-server.*${editor.root}`], { encoding: "utf8" }));
}

/** Waits until the draft would survive a reload. */
export function draftIsSaved(editor: Editor, text: string): Promise<void> {
  const shelf = editor.path("data/User/globalStorage/treadle.treadle");
  return eventually(() => {
    const saved = readdirSync(shelf).map((name) => readFileSync(`${shelf}/${name}`, "utf8"));
    assert.ok(saved.join().includes(text));
  });
}

/** Unlike the browser's own reload, this lets VS Code store its state first. */
export async function reloadWindow(editor: Editor): Promise<void> {
  await Promise.all([
    editor.page.waitForEvent("domcontentloaded"),
    editor.command("Developer: Reload Window"),
  ]);
  await editor.box.waitFor();
}

/** `meanwhile` looks at the chat while there is no server. */
export async function killAndRestart(
  editor: Editor,
  meanwhile?: () => Promise<void>,
): Promise<void> {
  process.kill(serverPid(editor), "SIGKILL");
  await editor.button("Restart").waitFor();
  await meanwhile?.();
  await editor.button("Restart").click();
  const starting = editor.chat.getByText(/The Treadle server stopped|Restarting Treadle/);
  await starting.first().waitFor({ state: "detached" });
}
