// A goal's panel.

import assert from "node:assert/strict";

import { type Editor, eventually } from "../editor";
import { killAndRestart, reloadWindow } from "./window";

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a goal shows how it stands and why, also after a reload and a killed server"(editor) {
    const shows = (text: RegExp) => editor.sees(text, ".goal");
    await editor.send("/goal Count the herons");
    await shows(/Goal blocked.*Count the herons.*it makes no progress/s);
    await editor.rests();
    await reloadWindow(editor);
    await shows(/Goal blocked.*Count the herons.*it makes no progress.*no budget/s);
    assert.equal(await editor.chat.locator(".log .notice").count(), 0);
    await editor.photograph("goal");

    await editor.send("/goal budget 1");
    await shows(/ of 1 tokens/);
    await editor.send("hang: Still counting.");
    await editor.sees("Still counting.");
    await editor.button("Resume the goal").click();
    await editor.answerPicker("The goal's budget", "9,000,000");
    await shows(/ of 9,000,000 tokens/);
    await editor.button("Pause the goal").click();
    await shows(/Goal paused.*The running turn goes on/s);
    await editor.button("Resume the goal").click();
    await editor.button("Pause the goal").waitFor();

    await editor.button("Stop").click();
    await shows(/Goal waiting/);
    await killAndRestart(editor);
    await shows(/Goal waiting.*Send a message or resume/s);
    await editor.button("Clear the goal").click();
    await editor.chat.locator(".goal").waitFor({ state: "detached" });
  },

  async "a thread that had only a goal keeps its title once that is cleared"(editor) {
    await editor.send("/goal Count the egrets");
    await editor.sees("Goal blocked", ".goal");
    await editor.rests();
    await editor.button("Clear the goal").click();
    await editor.chat.locator(".goal").waitFor({ state: "detached" });
    await editor.sees("Count the egrets", ".tabs");
    await reloadWindow(editor);
    await editor.sees("Count the egrets", ".tabs");
  },

  async "a paused goal stays paused when it is edited, and a refused objective stays in its box"(
    editor,
  ) {
    await editor.send("/goal Count the herons");
    await editor.sees("Goal blocked", ".goal");
    await editor.rests();
    await editor.send("/goal pause");
    await editor.sees("Goal paused", ".goal");
    await editor.button("Edit the goal").click();
    const tooLong = "x".repeat(4001);
    await editor.answerPicker("What is to be achieved", tooLong);
    await editor.page.locator(".quick-input-message", { hasText: "at most 4000" }).waitFor();
    assert.equal(await editor.page.locator(".quick-input-box input").inputValue(), tooLong);
    await editor.answerPicker("at most 4000", "Count the storks");
    await editor.sees(/Goal paused.*Count the storks/s, ".goal");
  },

  async "in a low window, a goal and a plan leave room for the command that waits"(editor) {
    await editor.send(`/goal ${"Count every heron on the river. ".repeat(6)}`);
    await editor.sees("Goal blocked", ".goal");
    await editor.rests();
    const size = editor.page.viewportSize() ?? assert.fail();
    await editor.page.setViewportSize({ ...size, height: 600 });
    try {
      await editor.send("plan: Go there; Count; Come back\nescalate: true");
      await editor.sees("Run this command?", ".prompt");
      await eventually(async () => {
        const log = await editor.chat.locator(".log").boundingBox();
        const command = await editor.chat.locator(".prompt .script").boundingBox();
        assert.ok(log && command && command.y >= log.y);
      });
      await editor.photograph("crowded");
      await editor.button("Stop").click();
      await editor.rests();
    } finally {
      await editor.page.setViewportSize(size);
    }
  },
};
