// Keeping threads: history, forks, work out of sight, reloads and crashes.

import assert from "node:assert/strict";

import { type Editor, eventually } from "../editor";
import { draftIs, draftIsSaved, serverPid } from "./window";

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a thread is renamed, found by its text, forked from a message and archived"(editor) {
    await editor.send("say: Aardvarks dig.");
    await editor.sees("Aardvarks dig.");
    await editor.rests();
    await editor.send("say: Badgers too.");
    await editor.sees("Badgers too.");
    await editor.send("/rename Animals");
    await editor.sees("Animals", ".tabs");
    await editor.button("Edit in a fork").click();
    await draftIs(editor, "say: Badgers too.");
    assert.deepEqual(await editor.chat.locator(".row.message").allInnerTexts(), ["Aardvarks dig."]);
    await editor.box.fill("");

    await editor.newThread();
    await editor.sees("Animals", ".recent");
    await editor.photograph("recent");
    await editor.button("Show all").click();
    await editor.choice("Animals").hover();
    await editor.photograph("history");
    await editor.fillPicker("badgers");
    await editor.choose("Badgers too.");
    await editor.sees("Badgers too.");
    await editor.send("/archive");
    await editor.button("Show all").click();
    await editor.page.locator('.quick-input-widget a[aria-label="Show archived threads"]').click();
    await editor.page.locator(".quick-input-title", { hasText: "Archived" }).waitFor();
    await eventually(async () =>
      assert.equal(await editor.page.locator(".quick-input-list .monaco-list-row").count(), 1),
    );
    await editor.choose("Animals");
    await editor.sees("Badgers too.");
  },

  async "a thread out of sight keeps working, and says when it waits and when it ends"(editor) {
    // A toast fades with time, and the list of notifications does not.
    const notification = async (text: string) => {
      await editor.page.locator('[id="status.notifications"]').click();
      const row = editor.page.locator(".notifications-center .monaco-list-row", { hasText: text });
      await row.waitFor();
      return row;
    };
    const gate = (name: string) => {
      const cmd = `until [ -e ${name} ]; do sleep 0.1; done`;
      return `call: exec_command ${JSON.stringify({ cmd, yield_time_ms: 90_000 })}`;
    };
    await editor.send(
      `[Build](command:a) it\n${gate("ask")}\nescalate: true\n${gate("end")}\nsay: Built.`,
    );
    await editor.sees("until", ".command");
    await editor.newThread();
    editor.write("shop/ask", "");
    const waiting = await notification("Treadle is waiting for you: [Build]");
    assert.equal(await waiting.locator(".notification-list-item-message a").count(), 0);
    await editor.photograph("waiting");
    await waiting.getByRole("button", { name: "Show" }).click();
    await editor.button("Run").click();
    await editor.box.fill("A draft");
    await editor.toggleChat();
    await editor.page.locator(".part.sidebar").waitFor({ state: "hidden" });
    editor.write("shop/end", "");
    await (
      await notification("Treadle has finished: [Build]")
    )
      .getByRole("button", { name: "Show" })
      .click();
    await editor.sees("Built.");
    await draftIs(editor, "A draft");
    await editor.box.fill("");
  },

  async "after a crash, a restart resumes the thread"(editor) {
    await editor.send("hang: Remember the otter.");
    await editor.sees("Remember the otter.");
    await editor.box.fill("recall: otter");
    process.kill(serverPid(editor), "SIGKILL");
    await editor.sees("The Treadle server stopped", ".notice");
    await editor.photograph("crash");
    await editor.button("Restart").click();
    await editor.button("Send").click();
    await editor.sees("hang: Remember the otter.");
  },

  async "a reloaded view loses nothing, and a reloaded window resumes the thread"(editor) {
    await editor.send("write: kept.txt Kept\nescalate: true\nsay: Remember the heron.");
    await editor.sees("Run this command?", ".prompt");
    await editor.box.fill("recall: heron");
    await editor.chat.locator("body").evaluate((body) => body.setAttribute("data-old", ""));
    await editor.command("Developer: Reload Webviews");
    await editor.chat.locator("body:not([data-old]) .prompt").waitFor();
    await draftIs(editor, "recall: heron");
    await editor.button("Run").click();
    await editor.sees("1 file changed", ".changes");

    await draftIsSaved(editor, "recall: heron");
    await editor.reloadPage();
    await editor.sees("Remember the heron.");
    await draftIs(editor, "recall: heron");
    await editor.button("Undo").click();
    await editor.sees("1 file restored", ".changes");
    await editor.box.press("Enter");
    await editor.sees(/escalate: true/);
  },
};
