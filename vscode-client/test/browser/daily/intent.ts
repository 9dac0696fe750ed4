// Nothing is sent or approved that the user did not mean.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";

import type { Editor } from "../editor";
import { reloadWindow } from "./window";

// Long enough for the page to change between the two clicks.
const SLOW_DOUBLE_CLICK = { delay: 200 };

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a held key approves one command"(editor) {
    const [first, second] = [editor.path("held-1"), editor.path("held-2")];
    await editor.send(`escalate: touch ${first}\nescalate: touch ${second}\nsay: Both ran.`);
    await editor.sees("held-1", ".prompt");
    await editor.box.evaluate((box) => {
      const key = { key: "y", code: "KeyY", keyCode: 89, altKey: true, bubbles: true };
      const held = setInterval(() => box.dispatchEvent(new KeyboardEvent("keydown", key)), 50);
      return new Promise((done) => setTimeout(done, 2500)).then(() => clearInterval(held));
    });
    await editor.sees("held-2", ".prompt");
    assert.ok(!existsSync(second));
    await delay(1500);
    await editor.box.press("Alt+y");
    await editor.sees("Both ran.");
  },

  async "a double click sends, undoes and implements once"(editor) {
    await editor.box.fill("run: sleep 1; echo made > twice.txt");
    await editor.button("Send").dblclick(SLOW_DOUBLE_CLICK);
    await editor.sees("1 file changed", ".changes");
    await editor.button("Undo twice.txt").dblclick(SLOW_DOUBLE_CLICK);
    await editor.send("/plan propose: Do it");
    await editor.button("Implement").dblclick();
    await editor.sees("You said: Implement the plan.");
    await editor.rests();
    assert.ok(!existsSync(editor.path("shop/twice.txt")));
    assert.equal(await editor.chat.locator(".user", { hasText: "Implement the plan." }).count(), 1);
    assert.equal(await editor.chat.locator(".divider", { hasText: "Stopped" }).count(), 0);
  },

  async "the active editor stays left out after a reload"(editor) {
    await editor.openFile("cart.py");
    await editor.button("Leave out the active editor").click();
    await editor.button("Include the active editor").waitFor();
    await reloadWindow(editor);
    await editor.sees("cart.py", ".chip.excluded");
    await editor.button("Include the active editor").click();
  },

  async "a patch shows its hidden characters, and that it leaves the workspace"(editor) {
    await editor.send(`write: ${editor.path("beyond.txt")} safe\u202Eevil`);
    await editor.sees("safe\\u{202e}evil", ".prompt .diff");
    await editor.sees("Outside the workspace", ".prompt");
    await editor.photograph("outside");
    await editor.button("Decline").click();
    await editor.rests();
  },
};
