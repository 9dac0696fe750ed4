// Hooks: the question of trust, their status, and the messages that they hold or refuse.

import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";

import type { Editor } from "../editor";
import { draftIs, draftIsSaved, killAndRestart, reloadWindow } from "./window";

function writeHook(editor: Editor, command: string): void {
  const hooks = [{ type: "command", command, statusMessage: "Looking for secrets" }];
  editor.write("codex/hooks.json", JSON.stringify({ hooks: { UserPromptSubmit: [{ hooks }] } }));
}

async function withHook(editor: Editor, command: string, body: () => Promise<void>) {
  writeHook(editor, command);
  try {
    await editor.send("say: Unhooked.");
    await editor.sees("Unhooked.");
    await editor.rests();
    await body();
  } finally {
    rmSync(editor.path("codex/hooks.json"));
  }
}

async function trust(editor: Editor): Promise<void> {
  await editor.button("Trust this hook").click();
  await editor.chat.locator(".hook-question").waitFor({ state: "detached" });
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a hook runs only once its exact command is trusted, and again after a change"(editor) {
    const [first, second] = [editor.path("hook-first"), editor.path("hook-second")];
    const shown = editor.chat.locator(".hook-question pre");
    await withHook(editor, `touch ${first} # <b>\u202e`, async () => {
      assert.equal(await shown.innerText(), `touch ${first} # <b>\\u{202e}`);
      await editor.sees("does not run until you trust it", ".notice");
      assert.ok(!existsSync(first));
      await editor.photograph("hook-question");
      await trust(editor);
      await editor.send("say: Hooked.");
      await editor.sees(/^Hooked/);
      await editor.rests();
      assert.ok(existsSync(first));

      writeHook(editor, `touch ${second}`);
      await editor.send("say: Changed.");
      await editor.sees("This hook has changed", ".hook-question");
      await editor.button("Not now").click();
      await editor.sees("Changed.");
      await reloadWindow(editor);
      await editor.send("/hooks");
      await editor.choice("not trusted").waitFor();
      assert.equal(await shown.count(), 0);
      await editor.choose("not trusted");
      assert.equal(await shown.innerText(), `touch ${second}`);
      assert.ok(!existsSync(second));
      await trust(editor);
    });
  },

  async "a message that a hook holds at a reload or restart is in one place"(editor) {
    await withHook(editor, "sleep 600", async () => {
      await trust(editor);
      const restart = () => editor.command("Treadle: Restart Server");
      const reload = () => reloadWindow(editor);
      for (const [text, end] of [
        ["Held at a reload", reload],
        ["Held at a restart", restart],
        ["Held as the first", reload],
      ] as const) {
        if (text.endsWith("first")) await editor.newThread();
        await editor.send(text);
        await editor.sees("Hook: Looking for secrets", ".activity");
        await draftIsSaved(editor, text);
        await end();
        await editor.sees(text, ".user:not(.unseen)");
        await editor.rests();
        await draftIs(editor, "");
      }
    });
  },

  async "a message that a hook blocks, or holds when the server dies, comes back"(editor) {
    const command =
      "case $(cat) in *secret*) echo 'It holds a secret.' >&2; exit 2;; *linger*) sleep 600;; esac";
    await withHook(editor, command, async () => {
      await trust(editor);
      await editor.send("My secret");
      await editor.sees("A hook blocked your message: It holds a secret.", ".notice");
      await draftIs(editor, "My secret");
      await editor.rests();

      await editor.send("Please linger");
      await editor.sees("Hook: Looking for secrets", ".activity");
      await editor.photograph("hook-running");
      await draftIsSaved(editor, "Please linger");
      await killAndRestart(editor);
      await draftIs(editor, "Please linger");

      // One that steers comes back at once, while the turn goes on.
      await editor.send("run: until [ -e steered ]; do sleep 0.1; done\nhang: Going on.");
      await editor.sees("steered", ".command");
      await editor.send("Another secret");
      await editor.sees("Another secret", ".unseen");
      editor.write("shop/steered", "");
      await editor.sees("Going on.");
      await draftIs(editor, "Another secret");
      await editor.box.press("Escape");
      await editor.rests();
      rmSync(editor.path("shop/steered"));
    });
  },
};
