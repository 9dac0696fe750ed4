// The chat says only what is so.

import assert from "node:assert/strict";

import type { Editor } from "../editor";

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
};
