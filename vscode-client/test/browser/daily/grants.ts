// What the user allows and takes back: narrow grants, reasons, rules, jobs and ports, and MCP sign-ins.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync } from "node:fs";

import { type Editor, eventually, required } from "../editor";
import { killAndRestart, withConfig } from "./window";

function command(cmd: string, more: object = {}): string {
  return `call: exec_command ${JSON.stringify({ cmd, ...more })}`;
}

async function press(editor: Editor, entry: string, button: string): Promise<void> {
  await editor.choice(entry).hover();
  await editor.choice(entry).getByRole("button", { name: button, exact: true }).click();
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a folder, git and a port of the machine are each asked for as what they are"(editor) {
    const [folder, repository] = [editor.path("granted"), editor.path("shop/library")];
    mkdirSync(folder, { recursive: true });
    execFileSync("git", ["init", "-q", repository]);
    editor.write("shop/library/a.txt", "a\n");
    try {
      const write = command(`touch ${folder}/made`, { writable: [folder] });
      const port = command("true", {
        host_ports: [Number(new URL(required("TREADLE_TEST_MODEL_URL")).port)],
      });
      await editor.send(`${write}\nrun: git -C library add a.txt\n${port}\nsay: All asked.`);
      await editor.sees(`Let this command write to ${folder}?`, ".prompt");
      await editor.photograph("grant-folder");
      await editor.button("Allow in this thread").click();
      await editor.sees("Let this command change the git repository?", ".prompt");
      await editor.photograph("grant-git");
      await editor.button("Allow once").click();
      await editor.sees(/Let this command use port \d+ of your machine\?/, ".prompt");
      await editor.button("Decline").click();
      await editor.sees("All asked.");
      await editor.rests();
      assert.ok(existsSync(`${folder}/made`) && existsSync(`${repository}/.git/index`));
    } finally {
      rmSync(repository, { recursive: true });
    }

    editor.write("codex/rules/own.rules", 'prefix_rule(pattern=["shred"], decision="forbidden")\n');
    editor.write("codex/treadle/rules/saved.rules", 'prefix_rule(pattern=["$(zap)"])\n');
    await editor.send("/rules");
    await editor.choice("May never run commands with this prefix. To remove it, edit").waitFor();
    await editor.photograph("rules");
    await press(editor, "$(zap)", "Remove");
    await editor.choice("$(zap)").waitFor({ state: "detached" });
    assert.ok(!editor.read("codex/treadle/rules/saved.rules").includes("zap"));
    await editor.choose("May write here");
    await editor.page.locator(".quick-input-title", { hasText: folder }).waitFor();
    await editor.page.keyboard.press("Enter");
    await editor.choice("shred").waitFor();
    assert.equal(await editor.choice("May write here").count(), 0);
    await editor.page.keyboard.press("Escape");
    rmSync(editor.path("codex/rules/own.rules"));
    await editor.send(`run: touch ${folder}/again\nsay: Tried again.`);
    await editor.sees("Tried again.");
    assert.ok(!existsSync(`${folder}/again`));
  },

  async "a command, a patch and an MCP call are declined with a reason, by key or button"(editor) {
    const reason = editor.chat.getByRole("textbox", { name: "Decline with a reason" });
    const decline = async (request: string, words: string, how: () => Promise<void>) => {
      await editor.send(request);
      await reason.fill(words);
      await how();
      await editor.sees(new RegExp(`The last tool said[^]*${words}`));
      await editor.sees(words, ".answers");
      await editor.rests();
    };
    await decline("escalate: true", "Use the Makefile", () => reason.press("Enter"));
    await decline(`write: ${editor.path("far.txt")} Hi`, "Not out there", () =>
      reason.press("Alt+n"),
    );
    await decline('call: mcp__desk__file_ticket {"title": "x"}', "It is filed", async () => {
      await editor.photograph("decline-reason");
      await editor.button("Decline").click();
    });
    assert.ok(!existsSync(editor.path("far.txt")));
  },

  async "a dev server has a link, keeps its thread open, and is stopped like any job"(editor) {
    const serve = "python3 -u -m http.server 8124 >/tmp/log 2>&1 &";
    const waiting = command("sleep 600", { yield_time_ms: 250 });
    await editor.send(
      `${waiting}\nrun: ${serve} until grep -qs Serving /tmp/log; do sleep 0.1; done\nsay: Up.`,
    );
    await editor.sees("Open port 8124 to your browser?", ".prompt");
    await editor.photograph("grant-port");
    await editor.button("Open").click();
    await editor.sees("Up.");
    await editor.sees("http.server 8124", ".jobs");
    await editor.photograph("jobs");
    const popup = editor.page.context().waitForEvent("page");
    await editor.button(/^http:\/\/localhost:8124/).click();
    const tab = await popup;
    await tab.getByRole("link", { name: "cart.py" }).waitFor();
    // The window is a remote one, so the page comes through its forwarding.
    assert.match(tab.url(), /\/proxy\/8124\//);
    await tab.close();

    await editor.send("/jobs");
    await editor.choice("Port 8124").waitFor();
    await editor.photograph("jobs-list");
    await press(editor, "sleep 600", "Stop");
    await editor.chat.locator(".jobs", { hasText: "sleep 600" }).waitFor({ state: "detached" });
    await editor.page.keyboard.press("Escape");
    await editor.newThread();
    await editor.chat.locator(".tabs button", { hasText: "sleep 600" }).click();
    await editor.button("Stop this job").click();
    await editor.chat.locator(".jobs").waitFor({ state: "detached" });
    await assert.rejects(fetch("http://127.0.0.1:8124/"));
  },

  async "archiving a thread says that its jobs have ended"(editor) {
    await editor.send(`${command("sleep 400", { yield_time_ms: 250 })}\nsay: Up.`);
    await editor.sees("sleep 400", ".jobs");
    await editor.rests();
    await editor.send("/archive");
    await editor.sees("Archiving the thread ended 1 background job.", ".notice");
    await editor.send("say: Used.");
    await editor.rests();
  },

  async "the list of jobs closes when the server dies"(editor) {
    await editor.send(`${command("sleep 500", { yield_time_ms: 250 })}\nsay: Up.`);
    await editor.sees("Up.");
    await editor.rests();
    await editor.send("/jobs");
    await editor.choice("sleep 500").waitFor();
    await killAndRestart(editor, () => editor.choice("sleep 500").waitFor({ state: "hidden" }));
  },

  async "MCP servers show their state, and one that needs a sign-in gets it"(editor) {
    const servers = `[mcp_servers.web]
url = "${required("TREADLE_TEST_PROTECTED_MCP_URL")}"
[mcp_servers.broken]
command = "/bin/sh"
args = ["-c", "echo No licence. >&2"]
`;
    await withConfig(editor, servers, async () => {
      await editor.command("Treadle: Show MCP Servers");
      await editor.page.getByRole("button", { name: "Read the config again" }).click();
      await editor.choice("Needs a sign-in").waitFor();
      await editor.choice("No licence.").waitFor();
      await editor.choice("file_ticket").waitFor();
      await editor.sees("No licence.", ".banners .notice");
      await editor.photograph("mcp-servers");
      await editor.page.keyboard.press("Escape");
      await editor.signIn(editor.button("Sign In"));
      await editor.button("Sign In").waitFor({ state: "detached" });
      await editor.send("/mcp");
      await editor.choice("Connected, signed in, 2 tools").waitFor();
      await editor.page.keyboard.press("Escape");
      await editor.button("Dismiss").click();
      await editor.send('call: mcp__web__add {"a": 40, "b": 2}');
      await editor.sees(/The last tool said[^]*42/);
      await eventually(async () =>
        assert.equal(await editor.chat.locator(".banners .notice").count(), 0),
      );
    });
    rmSync(editor.path("codex/treadle/mcp"), { recursive: true });
  },
};
