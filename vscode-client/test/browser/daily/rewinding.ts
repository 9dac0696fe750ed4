// Going back to before a message, in the same thread or in a fork.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";

import type { Editor } from "../editor";
import { diffIs, holds, text, twoHunks } from "./lines";
import { draftIs } from "./window";

async function finish(editor: Editor, message: string, answer: string): Promise<void> {
  await editor.send(`${message}\nsay: ${answer}`);
  await editor.sees(answer);
  await editor.rests();
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a rewind is previewed and whole, takes dropped turns too, and names what it leaves"(
    editor,
  ) {
    editor.write("shop/rewound.txt", text());
    await finish(editor, "", "Before all.");
    await finish(editor, `${twoHunks("rewound.txt")}\nrun: truncate -s 9M huge.bin`, "Patched.");
    await finish(editor, "write: dropped.txt Dropped", "Written.");
    await editor.button("Rewind to here").click();
    await editor.choose("Conversation only");
    await draftIs(editor, "write: dropped.txt Dropped\nsay: Written.");
    await editor.box.fill("");

    // The user edits the agent's line while the choice is on show.
    await editor.button("Rewind to here").click();
    await editor.choice("dropped.txt").waitFor();
    await editor.choice("stays: undo does not cover it").waitFor();
    await editor.photograph("rewind");
    await editor.choose("rewound.txt");
    await diffIs(editor, "rewound.txt (if restored)");
    editor.write("shop/rewound.txt", text({ two: "mine", nine: "NINE" }));
    await editor.choose("Files and conversation");
    await editor.page.getByText("Nothing was rewound, since rewound.txt").first().waitFor();
    await editor.command("Notifications: Clear All Notifications");
    assert.ok(existsSync(editor.path("shop/dropped.txt")));
    await editor.button("Rewind to here").click();
    await editor.choice("edited since in the same lines").waitFor();
    assert.equal(await editor.choice("Files only").count(), 0);
    await editor.page.keyboard.press("Escape");

    editor.write("shop/rewound.txt", text({ two: "TWO", five: "mine", nine: "NINE" }));
    await editor.button("Rewind to here").click();
    await editor.choose("Files and conversation");
    await editor.sees("Not restored (undo does not cover it): huge.bin", ".notice");
    assert.deepEqual(await editor.chat.locator(".row.message").allInnerTexts(), ["Before all."]);
    assert.equal(editor.read("shop/rewound.txt"), text({ five: "mine" }));
    assert.ok(!existsSync(editor.path("shop/dropped.txt")));
  },

  async "a fork keeps or undoes later changes, as the user chooses"(editor) {
    editor.write("shop/forked.txt", "0\n");
    await finish(editor, "run: echo 1 > forked.txt", "One.");
    await finish(editor, "run: echo 2 > forked.txt", "Two.");
    await editor.button("Edit in a fork").click();
    await editor.choice("forked.txt").waitFor();
    await editor.photograph("fork");
    await editor.choose("Fork, and undo later changes");
    await draftIs(editor, "run: echo 2 > forked.txt\nsay: Two.");
    await holds(editor, "forked.txt", "1\n");
    await editor.box.fill("");
    await editor.button("Edit in a fork").click();
    await editor.choose("Fork, and keep later changes");
    await editor.sees("Files stay as the later turns left them", ".notice");
    assert.equal(editor.read("shop/forked.txt"), "1\n");
    await editor.newThread();
    await editor.chat.locator(".screen .notice").waitFor({ state: "detached" });
  },
};
