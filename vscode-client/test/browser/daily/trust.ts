// What the user's config says about trust in the project.

import assert from "node:assert/strict";

import type { Editor } from "../editor";
import { reloadWindow, withConfig } from "./window";

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "in a project marked untrusted a new thread asks first, whatever was last chosen"(editor) {
    const untrusted = `[projects."${editor.path("shop")}"]\ntrust_level = "untrusted"\n`;
    await editor.setPermissions("Edit workspace");
    await editor.send("say: Chosen.");
    await editor.sees("Chosen.");
    await editor.rests();
    await withConfig(editor, untrusted, async () => {
      await editor.newThread();
      await editor.button("Permissions: Ask before commands").waitFor();
      await editor.send("run: echo asked");
      await editor.button("Decline").click();
      await editor.rests();
      await reloadWindow(editor);
      await editor.button("Permissions: Ask before commands").waitFor();

      await editor.setPermissions("Edit workspace");
      await editor.send("write: allowed.txt Yes");
      await editor.sees("1 file changed", ".changes");
      assert.equal(editor.read("shop/allowed.txt"), "Yes\n");
      await editor.newThread();
      await editor.button("Permissions: Ask before commands").waitFor();
    });
    await editor.newThread();
    await editor.button("Permissions: Edit workspace").waitFor();
  },
};
