// What the chat shows can be read and found, also in a narrow side bar.

import assert from "node:assert/strict";

import { type Editor, eventually } from "../editor";
import { reloadWindow, serverPid } from "./window";

const ANSWER = [
  "| Option | What it is good for | What it costs |\n|-|-|-|",
  "| Cache the totals | Pages that show the same cart again and again | Memory<br>Stale totals |\n",
  "- [x] Read the cart\n- [ ] Fix the tax\n",
  "שלום `cart.total()` עולם\n",
  'See Makefile:2, "my docs/a b.md" and `deep.py`, but not `Node.js` or `my docs`.',
].join("\n");

async function atWidth(editor: Editor, width: number, look: () => Promise<void>): Promise<void> {
  await editor.resizeSideBar(width);
  await look().finally(() => editor.resizeSideBar());
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "tables, tasks and right-to-left text are readable, and only real files are links"(editor) {
    for (const name of ["Makefile", "my docs/a b.md", "lib/deep.py"]) {
      editor.write(`shop/${name}`, "one\ntwo\n");
    }
    await editor.send(`Look:\n\n${ANSWER}`);
    const message = editor.chat.locator(".row.message");
    await eventually(async () =>
      assert.deepEqual(await message.getByRole("link").allInnerTexts(), [
        "Makefile:2",
        '"my docs/a b.md"',
        "deep.py",
      ]),
    );
    assert.equal(await message.locator("td").last().innerText(), "Memory\nStale totals");
    assert.equal(await message.getByRole("checkbox", { checked: true }).count(), 1);
    assert.equal(await message.getByRole("checkbox", { checked: false }).count(), 1);
    assert.equal(await message.locator("p:dir(rtl) code:dir(ltr)").innerText(), "cart.total()");
    const cell = await message.locator("td").nth(1).boundingBox();
    assert.ok(cell && cell.width > 140, `a column of ${cell?.width} px`);
    await editor.photograph("markdown-narrow");
    await message.getByRole("link", { name: "Makefile:2" }).click();
    await editor.page.locator('.tab.active[data-resource-name="Makefile"]').waitFor();
  },

  async "a silent model is said to be so, and Send stays in a very narrow view"(editor) {
    await editor.send("hang: Thinking.");
    await editor.box.fill("More");
    await atWidth(editor, 200, async () => {
      await editor.sees("Nothing from the model for", ".activity");
      const right = await editor.button("Send").evaluate((x) => x.getBoundingClientRect().right);
      assert.ok(right <= (await editor.box.evaluate(() => innerWidth)));
      await editor.photograph("silent-narrowest");
    });
    await editor.button("Stop").click();
    await editor.rests();
  },

  async "an abandoned attempt, an answered question and a half-written answer read truly"(editor) {
    await editor.send("retry:\nsay: The whole answer.");
    await editor.sees("The whole answer.");
    await editor.rests();
    await editor.send("/plan ask: Which rounding? | Half up | Half even\nhang: Half an ans");
    await editor.chat.getByRole("radio", { name: /^Half even/ }).check();
    await editor.button("Answer").click();
    await editor.sees("Half an ans");
    // By now the text is long stored.
    await editor.sees("Nothing from the model for", ".activity");
    const check = async () => {
      await editor.sees(/Which rounding\?\s*Half even/, ".answers");
      await editor.sees("An attempt that broke off", ".abandoned");
      const answers = await editor.chat.locator(".row.message").allInnerTexts();
      assert.deepEqual(answers, ["The whole answer.", "Half an ans"]);
    };
    await check();
    process.kill(serverPid(editor), "SIGKILL");
    await editor.button("Restart").click();
    await editor.sees("Stopped", ".divider");
    await check();
    await editor.photograph("asides");
  },

  async "many tabs keep their titles, also through a reload, and a fork has its own"(editor) {
    const titles = ["First", "Second", "Third", "Fourth", "Fifth"].map((x) => `hang: ${x} task`);
    for (const title of titles) {
      await editor.send(title);
      await editor.chat.locator(".row.message").waitFor();
      await editor.newThread();
    }
    await editor.send("say: Origin");
    await editor.sees("Origin");
    await editor.rests();
    await editor.command("Treadle: Fork");
    await editor.sees("Fork of say: Origin", ".tabs button");
    for (const tab of await editor.chat.locator(".tabs button").all()) {
      assert.ok(((await tab.boundingBox())?.width ?? 0) > 90);
    }
    await editor.photograph("tabs");
    await reloadWindow(editor);
    const unread = editor.chat.locator(".tabs .unread");
    await eventually(async () => assert.deepEqual(await unread.allInnerTexts(), titles));
    for (const title of titles) {
      await unread.filter({ hasText: title }).click();
      await editor.sees(title, ".user");
    }
  },

  async "the approving key goes to a thread that waits, and answers an MCP call"(editor) {
    await editor.send('call: mcp__desk__file_ticket {"title": "Wrong total"}');
    await editor.sees("MCP server desk", ".prompt");
    await editor.newThread();
    await editor.box.press("Alt+n");
    await editor.sees("MCP server desk", ".prompt");
    await editor.box.press("Alt+y");
    await editor.chat.getByRole("spinbutton", { name: "Hours" }).waitFor();
    await editor.button("Decline").click();
    await editor.rests();
  },
};
