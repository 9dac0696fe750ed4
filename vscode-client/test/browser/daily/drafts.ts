// What the user has written is never lost, and never sent twice.

import assert from "node:assert/strict";

import type { Editor } from "../editor";
import { draftIs } from "./window";

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "archiving a thread moves its draft to a new one"(editor) {
    await editor.send("say: Soon archived.");
    await editor.sees("Soon archived.");
    await editor.rests();
    await editor.box.fill("Half a thought");
    await editor.command("Treadle: Archive");
    await editor.chat.locator(".greeting").waitFor();
    await draftIs(editor, "Half a thought");
    assert.equal(await editor.chat.locator(".tabs").count(), 0);
  },
};
