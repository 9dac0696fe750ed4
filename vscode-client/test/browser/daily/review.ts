// Approvals, hunk review, undo and unsaved buffers.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";

import { type Editor, eventually } from "../editor";
import { holds, hunksLeft, text, twoHunks, typeAfter, typeUnsaved } from "./lines";

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a task runs to its end, and one hunk of two is rejected after the turn"(editor) {
    const original = editor.read("shop/cart.py");
    await editor.openFile("cart.py");
    await editor.send("Discounts come out wrong. Find out why and fix it.");
    await editor.sees("1 file changed", ".changes");
    await editor.sees("exit 1", ".command.failed");
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await editor.photograph("task");
    await editor.lens("Reject").first().click();
    await hunksLeft(editor, 1);
    await editor.lens("Accept").click();
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    const fixed = original.replace(
      /( +)taxed = .*\n.*\n/,
      "$1discounted = max(0, self.subtotal() - self.discount)\n$1return discounted * (1 + tax)\n",
    );
    await holds(editor, "cart.py", fixed);
    // Turning away closes the thread, which must not cost the model this news.
    await editor.newThread();
    await editor.chat.locator(".recent button", { hasText: "Discounts" }).first().click();
    await editor.sees("Fixed, and the test passes.");
    await editor.send("recall: rejected");
    await editor.sees(/The user rejected .*cart\.py/);
  },

  async "a command is declined, run once, allowed in the thread, and always allowed by its prefix"(
    editor,
  ) {
    const outside = editor.path("outside.txt");
    await editor.send(`escalate: touch ${outside}`);
    await editor.button("Decline").click();
    await editor.sees("declined", ".command");
    await editor.rests();
    assert.ok(!existsSync(outside));

    await editor.send(`escalate: touch ${outside}\nsay: It ran.`);
    await editor.sees("Run this command?", ".prompt");
    await editor.photograph("approve-command");
    await editor.box.press("Alt+y");
    await editor.sees("It ran.");
    assert.ok(existsSync(outside));

    await editor.rests();
    await editor.send(`escalate: rm -f ${outside}\nescalate: rm -f ${outside}\nsay: Asked once.`);
    await editor.button("Allow in this thread").click();
    await editor.sees("Asked once.");
    assert.ok(!existsSync(outside));

    const call = (name: string) => {
      const cmd = `mkdir ${editor.path(name)}`;
      const escalation = { sandbox_permissions: "require_escalated", justification: "Why" };
      return `call: exec_command ${JSON.stringify({ cmd, prefix_rule: ["mkdir"], ...escalation })}`;
    };
    await editor.rests();
    await editor.send(`${call("first")}\n${call("second")}\nsay: Both ran.`);
    await editor.button(/^Always allow commands that start with mkdir/).click();
    await editor.sees("Both ran.");
    assert.ok(existsSync(editor.path("second")));
  },

  async "a host is allowed for good"(editor) {
    const get = "curl -s http://127.0.0.2:9/";
    await editor.send(`run: ${get}\nrun: ${get}\nsay: Asked about the host once.`);
    await editor.sees("Connect to 127.0.0.2:9?", ".prompt");
    await editor.photograph("approve-host");
    await editor.button(/^Always allow 127.0.0.2:9/).click();
    await editor.sees("Asked about the host once.");
  },

  async "a key shows an approval that is out of sight, and only then answers it"(editor) {
    await editor.send("many: 60\nescalate: true\nsay: It ran.");
    await editor.sees("Run this command?", ".prompt");
    const log = editor.chat.locator(".log");
    await eventually(async () => {
      await log.evaluate((element) => element.scrollTo(0, 0));
      assert.ok(await editor.button("Go to the end").isVisible());
    });
    await editor.box.press("Alt+n");
    await editor.button("Go to the end").waitFor({ state: "detached" });
    await editor.box.press("Alt+y");
    await editor.sees("It ran.");
    assert.equal(await editor.chat.locator(".command.completed").count(), 1);
  },

  async "input for a running command is asked about as input"(editor) {
    const call = (tool: string, input: object) => `call: ${tool} ${JSON.stringify(input)}`;
    const escalation = { sandbox_permissions: "require_escalated", justification: "Why" };
    const start = { cmd: "head -n 1", tty: true, yield_time_ms: 250, ...escalation };
    await editor.send(call("exec_command", start));
    await editor.button("Run").click();
    await editor.sees(/session ID \d+/);
    await editor.rests();
    const said = await editor.chat.locator(".row.message").last().innerText();
    const session = Number(/session ID (\d+)/.exec(said)?.[1]);
    await editor.send(call("write_stdin", { session_id: session, chars: "otter\n" }));
    await editor.sees(/Type into this command\?.*otter.*Allow all input/s, ".prompt");
    await editor.button("Type it").click();
    await editor.sees("otter", ".command.completed");
    await editor.rests();
  },

  async "a turn is undone and redone, whole and by file, around the user's later edit"(editor) {
    editor.write("shop/undo.txt", text());
    await editor.send(`${twoHunks("undo.txt")}\nrun: echo made > made.txt\nsay: Done.`);
    await editor.sees("2 files changed", ".changes");
    editor.write("shop/undo.txt", text({ two: "TWO", five: "mine", nine: "NINE" }));
    await editor.button("Undo").click();
    await editor.sees("2 files restored", ".changes");
    assert.equal(editor.read("shop/undo.txt"), text({ five: "mine" }));
    assert.ok(!existsSync(editor.path("shop/made.txt")));
    await editor.button("Redo made.txt").click();
    await holds(editor, "made.txt", "made\n");

    editor.write("shop/undo.txt", text({ two: "mine too" }));
    await editor.button("Redo undo.txt").click();
    await editor.sees("later edits touch the same lines", ".problem");
    assert.equal(editor.read("shop/undo.txt"), text({ two: "mine too" }));
    await editor.photograph("undo");
  },

  async "after a turn, review goes from file to file"(editor) {
    for (const name of ["keep.txt", "lose.txt"]) editor.write(`shop/${name}`, text());
    await editor.send("run: sed -i s/two/TWO/ keep.txt lose.txt");
    await editor.button("Review").click();
    await editor.page.getByRole("button", { name: "Accept All in File" }).click();
    await editor.page.locator(".tab.active", { hasText: "lose.txt (changes, 2 of 2)" }).waitFor();
    await editor.page.getByRole("button", { name: "Reject All in File" }).click();
    await holds(editor, "lose.txt", text());
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    assert.equal(editor.read("shop/keep.txt"), text({ two: "TWO" }));
  },

  async "rejecting a hunk leaves other lines' endings and spaces alone"(editor) {
    const lines = { four: "four\r", six: "six  " };
    editor.write("shop/mixed.txt", text(lines));
    await editor.send("run: sed -i 's/two/TWO/; s/nine/NINE/' mixed.txt");
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await editor.lens("Reject").first().click();
    await hunksLeft(editor, 1);
    await holds(editor, "mixed.txt", text({ ...lines, nine: "NINE" }));
    await editor.button("Undo").click();
    await holds(editor, "mixed.txt", text(lines));
  },

  async "rejecting all in a file keeps what was typed during the review"(editor) {
    editor.write("shop/typed.txt", text());
    await editor.send(twoHunks("typed.txt"));
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await typeAfter(editor, /five/, "!");
    await editor.page.keyboard.press("Control+s");
    await holds(editor, "typed.txt", text({ two: "TWO", five: "five!", nine: "NINE" }));
    await editor.page.getByRole("button", { name: "Reject All in File" }).click();
    await holds(editor, "typed.txt", text({ five: "five!" }));
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
  },

  async "rejecting the rest of a proposal keeps what was typed"(editor) {
    editor.write("shop/rest.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("rest.txt"));
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await editor.lens("Accept").first().click();
    await hunksLeft(editor, 1);
    await typeAfter(editor, /five/, "!");
    await hunksLeft(editor, 2);
    await editor.button("Reject the rest").click();
    await holds(editor, "rest.txt", text({ two: "TWO", five: "five!" }));
    await editor.rests();
    await editor.setPermissions("Edit workspace");
  },

  async "a reason for rejecting the rest of a proposal reaches the model"(editor) {
    editor.write("shop/why.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("why.txt"));
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await editor.lens("Accept").first().click();
    await hunksLeft(editor, 1);
    await editor.chat.getByRole("textbox", { name: "Decline with a reason" }).fill("Nine is fine");
    await editor.button("Reject the rest").click();
    await holds(editor, "why.txt", text({ two: "TWO" }));
    await editor.sees("You said: Nine is fine");
    await editor.rests();
    assert.equal(await editor.chat.locator(".row.user", { hasText: "Nine is fine" }).count(), 1);
    assert.equal(await editor.box.inputValue(), "");
    await editor.setPermissions("Edit workspace");
  },

  async "rewinding takes back the files and the conversation"(editor) {
    await editor.send("say: First.");
    await editor.sees("First.");
    await editor.rests();
    await editor.send("write: later.txt Later");
    await editor.sees("1 file changed", ".changes");
    await editor.button("Rewind to here").click();
    await editor.choose("Files and conversation");
    await eventually(async () =>
      assert.equal(await editor.box.inputValue(), "write: later.txt Later"),
    );
    assert.deepEqual(await editor.chat.locator(".row").allInnerTexts(), ["say: First.", "First."]);
    assert.ok(!existsSync(editor.path("shop/later.txt")));
    await editor.box.fill("");
  },

  async "a patch lands on unsaved text, and is one undo step"(editor) {
    editor.write("shop/unsaved.txt", text());
    await typeUnsaved(editor, "unsaved.txt");
    await editor.send(`${twoHunks("unsaved.txt")}\nrecall: typed one`);
    await editor.sees("+typed one");
    await holds(editor, "unsaved.txt", text({ one: "typed one", two: "TWO", nine: "NINE" }));
    await editor.page.locator(".editor-instance .view-line").first().click();
    await editor.page.keyboard.press("Control+z");
    await editor.page.keyboard.press("Control+s");
    await holds(editor, "unsaved.txt", text({ one: "typed one" }));
  },

  async "a patch to unsaved text is refused if saving would damage its encoding"(editor) {
    const bytes = Buffer.from(text({ five: "café" }), "latin1");
    writeFileSync(editor.path("shop/latin.txt"), bytes);
    await typeUnsaved(editor, "latin.txt");
    await editor.send(twoHunks("latin.txt"));
    await editor.sees("open in the wrong encoding");
    assert.deepEqual(readFileSync(editor.path("shop/latin.txt")), bytes);
    await editor.command("View: Revert and Close Editor");
  },

  async "one hunk of two is accepted before anything is written"(editor) {
    editor.write("shop/hunks.txt", `\uFEFF${text({}, "\r\n")}`);
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("hunks.txt"));
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await editor.photograph("approve-patch");
    await editor.lens("Accept").first().click();
    await editor.button("Accept the rest").waitFor();
    assert.equal(editor.read("shop/hunks.txt"), `\uFEFF${text({}, "\r\n")}`);
    await hunksLeft(editor, 1);
    await editor.lens("Reject").click();
    await holds(editor, "hunks.txt", `\uFEFF${text({ two: "TWO" }, "\r\n")}`);
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    await editor.rests();
  },

  async "a proposal is edited by hand, and decided from the keyboard, file after file"(editor) {
    editor.write("shop/hand.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(
      twoHunks("hand.txt").replace("*** End", "*** Add File: unwanted.txt\n+No\n*** End"),
    );
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await typeAfter(editor, /TWO/, "!");
    await editor.page.keyboard.press("Alt+y");
    await hunksLeft(editor, 1);
    await editor.page.keyboard.press("Alt+y");
    await editor.page
      .locator(".tab.active", { hasText: "unwanted.txt (proposed, 2 of 2)" })
      .waitFor();
    await editor.button("Reject the rest").click();
    await holds(editor, "hand.txt", text({ two: "TWO!", nine: "NINE" }));
    await editor.rests();
    assert.ok(!existsSync(editor.path("shop/unwanted.txt")));
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    await editor.setPermissions("Edit workspace");
  },

  async "a rejected hunk stays rejected when its editor is closed unsaved"(editor) {
    editor.write("shop/closed.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("closed.txt"));
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await editor.lens("Reject").first().click();
    await hunksLeft(editor, 1);
    await editor.command("View: Revert and Close Editor");
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    await editor.button("Accept the rest").click();
    await holds(editor, "closed.txt", text({ nine: "NINE" }));
    await editor.rests();
    await editor.setPermissions("Edit workspace");
  },

  async "a move that is rejected whole leaves the old file"(editor) {
    editor.write("shop/from.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("from.txt\n*** Move to: to.txt"));
    await editor.chat.locator(".prompt").getByRole("button", { name: "from.txt" }).click();
    await editor.page.getByRole("button", { name: "Reject All in File" }).click();
    await editor.sees("Declined", ".patch");
    await editor.rests();
    assert.equal(editor.read("shop/from.txt"), text());
    assert.ok(!existsSync(editor.path("shop/to.txt")));
    await editor.setPermissions("Edit workspace");
  },

  async "stopping withdraws a proposal and closes its review"(editor) {
    editor.write("shop/stopped.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("stopped.txt"));
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await editor.button("Stop").click();
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    await editor.rests();
    assert.equal(editor.read("shop/stopped.txt"), text());
    await editor.setPermissions("Edit workspace");
  },

  async "a reload during a review leaves no tab of the proposal"(editor) {
    editor.write("shop/reloaded.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("reloaded.txt"));
    await editor.button("Review").click();
    await hunksLeft(editor, 2);
    await typeAfter(editor, /TWO/, "!");
    await editor.page.locator(".tab.active.dirty").waitFor();
    // VS Code backs up unsaved text after a second, and restores it into a plain tab.
    await delay(3000);
    await editor.reloadPage();
    await editor.setPermissions("Edit workspace");
    await eventually(async () =>
      assert.deepEqual(await editor.page.locator(".tabs-container .tab").allInnerTexts(), []),
    );
  },
};
