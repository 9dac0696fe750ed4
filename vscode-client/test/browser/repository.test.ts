// A git repository, in a window with git, auto save and trim on save switched on, and in a second
// window beside it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync } from "node:fs";
import { after, before, test } from "node:test";

import { diffIs, holds, hunksLeft, text, twoHunks, typeAfter } from "./daily/lines";
import {
  clearDesk,
  draftIs,
  draftIsSaved,
  openShop,
  reloadWindow,
  serverPid,
} from "./daily/window";
import { Editor, eventually } from "./editor";

const editor = new Editor();
const SETTINGS = { "git.enabled": true, "files.autoSave": "afterDelay" };

before(() =>
  editor.reporting(async () => {
    editor.write("shop/.gitignore", "*.log\n");
    git("init");
    await openShop(editor, SETTINGS);
  }),
);
after(() => editor.close());

function check(name: string, body: () => Promise<void>): void {
  test(name, () => editor.reporting(() => clearDesk(editor).then(body)));
}

function git(...args: string[]): string {
  const env = { PATH: process.env["PATH"], HOME: editor.path("home") };
  return execFileSync("git", args, { cwd: editor.path("shop"), env, stdio: "pipe" }).toString();
}

function track(file: string, content: string): void {
  editor.write(`shop/${file}`, content);
  git("add", file);
}

/** A command that does `first`, waits until the test writes the file `signal`, and does `last`. */
function waitingCall(first: string, signal: string, last: string, more: object = {}): string {
  const cmd = `${first}; until [ -e ${editor.path(signal)} ]; do sleep 0.1; done; ${last}`;
  return `call: exec_command ${JSON.stringify({ cmd, yield_time_ms: 300_000, ...more })}`;
}

async function expand(window: Editor): Promise<void> {
  const fold = window.chat.locator(".thread-changes .disclosure");
  if ((await fold.getAttribute("aria-expanded")) === "false") await fold.click();
}

check("a thread's changes are reviewed and staged apart from the user's own", async () => {
  const spaces = { eight: "eight  " };
  track("staged.txt", text(spaces));
  editor.write("shop/staged.txt", text({ ...spaces, one: "mine before" }));
  await editor.send(`${twoHunks("staged.txt")}\nwrite: fresh.txt New\nwrite: spare.txt Spare`);
  await editor.sees("3 files to review", ".thread-changes");
  await editor.send("run: sed -i s/four/FOUR/ staged.txt; echo x > run.log");
  await editor.sees("4 files to review", ".thread-changes");
  await expand(editor);
  await editor.button("Accept run.log").click();
  await editor.sees("3 files to review", ".thread-changes");

  await editor.button("Review all changes").click();
  await diffIs(editor, "fresh.txt (changes, 1 of 3)");
  await editor.page.getByRole("button", { name: "Accept All in File" }).click();
  await diffIs(editor, "spare.txt (changes, 2 of 3)");
  await editor.page.getByRole("button", { name: "Reject All in File" }).click();
  await hunksLeft(editor, 3);
  assert.ok(!existsSync(editor.path("shop/spare.txt")));
  await editor.lens("Accept").first().click();
  await hunksLeft(editor, 2);
  await editor.lens("Reject").first().click();
  await hunksLeft(editor, 1);
  const agents = { two: "TWO", nine: "NINE" };
  await holds(editor, "staged.txt", text({ ...agents, ...spaces, one: "mine before" }));
  await typeAfter(editor, /six/, "!");
  // Auto save has also trimmed a line, which is the user's change too.
  await holds(editor, "staged.txt", text({ ...agents, one: "mine before", six: "six!" }));

  process.kill(serverPid(editor), "SIGKILL");
  await editor.button("Restart").click();
  await editor.sees(/1 file to review\s*\+1\s*−1/, ".thread-changes");
  await reloadWindow(editor);
  await editor.button("Review all changes").click();
  await hunksLeft(editor, 1);
  await editor.button("Stage all changes in git").click();
  await editor.sees(/changes to 2 files.*run.log is not staged: git ignores it/s, ".notice");
  assert.equal(git("show", ":staged.txt"), text({ ...agents, ...spaces }));
  assert.equal(git("show", ":fresh.txt"), "New\n");
  await expand(editor);
  await editor.photograph("thread-changes");
});

check("an undo says which files are still staged", async () => {
  track("left.txt", text());
  await editor.send(`${twoHunks("left.txt")}\nwrite: aside.txt New`);
  await editor.sees("2 files to review", ".thread-changes");
  await editor.send("/stage");
  await editor.sees("changes to 2 files", ".notice");
  git("rm", "--cached", "aside.txt");
  await editor.button("Undo").click();
  await editor.sees("still staged in git: left.txt. Unstage", ".notice");
});

check("what is auto-saved during an unsandboxed command stays the user's", async () => {
  track("autosaved.txt", text({ ten: "ten  " }));
  await editor.openFile("autosaved.txt");
  const escalation = { sandbox_permissions: "require_escalated", justification: "Why" };
  await editor.send(waitingCall("echo x | tee $(echo teed).txt", "saved", "true", escalation));
  await editor.button("Run").click();
  await eventually(() => assert.ok(existsSync(editor.path("shop/teed.txt"))));
  await editor.openFile("autosaved.txt");
  await editor.page.keyboard.type("typed ");
  await holds(editor, "autosaved.txt", text({ one: "typed one" }));
  editor.write("saved", "");
  await editor.sees("1 file changed", ".changes");
  await editor.button("Undo").click();
  await editor.sees("1 file restored", ".changes");
  assert.ok(!existsSync(editor.path("shop/teed.txt")));
  assert.equal(editor.read("shop/autosaved.txt"), text({ one: "typed one" }));
});

check("a doubtful change is marked, and is staged or taken back only by name", async () => {
  track("shared.txt", "old\n");
  const writing = "echo sure > sure.txt; exec 3>> shared.txt; echo agent >&3";
  await editor.send(waitingCall(writing, "written", "echo agent >&3"));
  await holds(editor, "shared.txt", "old\nagent\n");
  appendFileSync(editor.path("shop/shared.txt"), "user\n");
  editor.write("written", "");
  await editor.sees(/shared.txt.*May not be Treadle's change/s, ".changes");
  await editor.button("Stage all changes in git").click();
  await editor.sees("shared.txt is not staged", ".notice");
  assert.equal(git("show", ":shared.txt", ":sure.txt"), "old\nsure\n");
  await editor.button("Undo").click();
  await editor.sees("1 of 2 restored", ".changes");
  await expand(editor);
  await editor.sees("May not be Treadle's change", ".thread-changes");
  await editor.photograph("doubtful");
  await editor.button("Undo all changes to shared.txt").click();
  await editor.sees("2 files restored", ".changes");
  assert.doesNotMatch(editor.read("shop/shared.txt"), /agent/);
});

check("a second window shares accepted hunks, and leaves the first's tabs and drafts", async () => {
  track("windows.txt", text());
  await editor.send(`say: Two windows.\n${twoHunks("windows.txt")}`);
  await editor.button("Review").click();
  await hunksLeft(editor, 2);
  await editor.lens("Accept").first().click();
  await hunksLeft(editor, 1);
  await editor.box.fill("Draft of the first");
  await draftIsSaved(editor, "Draft of the first");

  await editor.inSecondWindow(async (second) => {
    await second.sees(/1 file to review\s*\+1\s*−1/, ".thread-changes");
    await second.button("Review").click();
    await hunksLeft(second, 1);
    await second.lens("Accept").click();
    await second.sees("1 file accepted", ".thread-changes");
    await second.newThread();
    await editor.newThread();
    await editor.box.fill("Later draft of the first");
    await draftIsSaved(editor, "Later draft of the first");
    await second.box.fill("Draft of the second");
    await draftIsSaved(editor, "Draft of the second");
  });

  await reloadWindow(editor);
  const tabs = editor.chat.locator(".tabs button");
  await eventually(async () => assert.equal(await tabs.count(), 3));
  const drafts: string[] = [];
  for (const tab of await tabs.all()) {
    await tab.click();
    await tab.and(editor.chat.locator('[aria-current="true"]')).waitFor();
    drafts.push(await editor.box.inputValue());
  }
  assert.deepEqual(drafts.sort(), [
    "Draft of the first",
    "Draft of the second",
    "Later draft of the first",
  ]);
  await tabs.filter({ hasText: "Two windows" }).click();
  await draftIs(editor, "Draft of the first");
  await editor.sees("1 file accepted", ".thread-changes");
  for (let left = 3; left > 1; left--) {
    await editor.box.fill("");
    await tabs.and(editor.chat.locator('[aria-current="false"]')).first().click();
    await eventually(async () => assert.ok((await tabs.count()) < left));
  }
});
