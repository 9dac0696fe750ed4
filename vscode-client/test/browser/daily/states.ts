// The chat says only what is so.

import assert from "node:assert/strict";

import type { Editor } from "../editor";
import { killAndRestart, reloadWindow } from "./window";

function dividers(editor: Editor): Promise<string[]> {
  return editor.chat.locator(".divider").allInnerTexts();
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a compaction or review that fails says so, and trying again repeats it"(editor) {
    await editor.send("Refuse all that follows.");
    await editor.sees("You said");
    await editor.rests();
    await editor.send("/compact");
    await editor.sees("The turn failed", ".notice");
    await editor.button("Try again").click();
    await editor.chat.locator(".notice.error").nth(1).waitFor();
    await editor.rests();
    assert.deepEqual(await dividers(editor), ["Ended at compaction", "Ended at compaction"]);
    await editor.send("/review fail: No review today.");
    await editor.sees("No review today", ".notice");
    assert.equal((await dividers(editor)).at(-1), "Review not finished");
  },

  async "plan mode outlasts a reload before the first message, and shows in a fork"(editor) {
    const planning = editor.chat.getByRole("button", { name: "Plan", pressed: true });
    await editor.button("Plan").click();
    await planning.waitFor();
    await reloadWindow(editor);
    await planning.waitFor();
    await editor.send("say: Planned.");
    await editor.sees("Planned.");
    await editor.rests();
    await editor.button("Edit in a fork").click();
    await editor.chat.locator(".greeting").waitFor();
    await planning.waitFor();
  },

  async "the meter is not shown for another model"(editor) {
    await editor.send("say: Measured.");
    await editor.chat.locator(".meter").waitFor();
    await editor.rests();
    await editor.button(/^Model/).click();
    await editor.choose("Another model");
    await editor.answerPicker("The model's name", "gpt-5.2");
    await editor.button("Model: gpt-5.2").waitFor();
    assert.equal(await editor.chat.locator(".meter").count(), 0);
  },

  async "a turn that a crash cut short lists its changes after the restart"(editor) {
    await editor.send("run: echo cut > cut.txt\nhang: Halfway.");
    await editor.sees("Halfway.");
    await killAndRestart(editor);
    await editor.sees(/1 file changed.*cut.txt/s, ".changes");
    await editor.sees("1 file to review", ".thread-changes");
  },

  async "a turn's list follows a rejection"(editor) {
    editor.write("shop/listed.txt", "old\n");
    await editor.send("run: echo new > listed.txt");
    await editor.button("Review").click();
    await editor.lens("Reject").click();
    await editor.sees("1 file restored", ".changes");
  },

  async "asking before commands says that it asks before every one"(editor) {
    await editor.button(/^Permissions/).click();
    await editor.choose("Asks before every command");
    await editor.button("Permissions: Ask before commands").waitFor();
    await editor.send("run: ls");
    await editor.button("Decline").click();
    await editor.rests();
    await editor.setPermissions("Edit workspace");
  },
};
