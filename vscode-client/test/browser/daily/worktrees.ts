// Threads in worktrees: applying, keeping and discarding their work.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync } from "node:fs";

import { type Editor, eventually } from "../editor";
import { draftIs, draftIsSaved, killAndRestart, reloadWindow, serverPid } from "./window";

function git(editor: Editor, ...args: string[]): string {
  return execFileSync("git", args, { cwd: editor.path("shop"), encoding: "utf8" });
}

async function inRepository(editor: Editor, body: () => Promise<void>): Promise<void> {
  git(editor, "init", "--quiet");
  git(editor, "config", "user.name", "Test");
  git(editor, "config", "user.email", "test@example.com");
  try {
    await body();
  } finally {
    await editor.newThread();
    for (const folder of ["shop/.git", "codex/treadle/worktrees"]) {
      rmSync(editor.path(folder), { recursive: true, force: true });
    }
  }
}

function dialog(editor: Editor, text: string | RegExp) {
  const box = editor.page.locator(".monaco-dialog-box", { hasText: text });
  return (name: string) => box.getByRole("button", { name, exact: true }).click();
}

/** Whether any worktree has the file. */
function isInWorktree(editor: Editor, name: string): boolean {
  const folder = editor.path("codex/treadle/worktrees");
  return readdirSync(folder).some((each) => existsSync(`${folder}/${each}/shop/${name}`));
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  "a worktree is reviewed and applied, with its conflict, and undone after a reload": (editor) =>
    inRepository(editor, async () => {
      const shows = (text: string | RegExp) => editor.sees(text, ".worktree");
      const files = () => editor.read("shop/calm.txt") + editor.read("shop/both.txt");
      editor.write("shop/calm.txt", "old\n");
      editor.write("shop/both.txt", "old\n");
      await editor.button("Work in a worktree instead").click();
      await shows("nothing to apply");
      await reloadWindow(editor);
      await shows("nothing to apply");
      await editor.send("run: echo tree | tee calm.txt both.txt");
      await shows("2 files not applied");
      await editor.rests();
      assert.equal(files(), "old\nold\n");
      await editor.photograph("worktree");
      await editor.chat.locator(".worktree .file", { hasText: "calm.txt" }).click();
      await editor.page.locator(".modified .view-line", { hasText: "tree" }).waitFor();

      editor.write("shop/both.txt", "mine\n");
      await editor.button("Apply").click();
      await shows(/1 conflict.*Applied 1 file.*not touched: both.txt/s);
      assert.equal(files(), "tree\nmine\n");
      await editor.photograph("worktree-applied");
      await reloadWindow(editor);
      await shows(/1 conflict.*both.txt.*You changed the same place/s);
      await editor.chat.locator(".worktree .file", { hasText: "both.txt" }).click();
      await editor.page
        .locator(".original .view-line, .line-delete", { hasText: "mine" })
        .first()
        .waitFor();
      await editor.photograph("worktree-conflict");
      await editor.button("Replace yours with this version").click();
      await shows("nothing to apply");
      assert.equal(files(), "tree\ntree\n");

      await reloadWindow(editor);
      await editor.button("Undo apply").click();
      await shows("1 file not applied");
      assert.equal(files(), "tree\nmine\n");
      await editor.button("Undo apply").click();
      await shows("2 files not applied");
      assert.equal(files(), "old\nmine\n");

      await editor.button("Keep as branch…").click();
      await editor.answerPicker("The branch that keeps", "idea");
      await shows("kept as idea");
      assert.equal(git(editor, "show", "idea:both.txt"), "tree\n");
      await editor.button("Discard…").click();
      await dialog(editor, "no work that would be lost")("Discard");
      await shows("discarded");
      await editor.sees("calm.txt", ".changes");
      const offers = editor.chat.getByRole("button", { name: /^\W*(Undo|Redo)/ });
      await eventually(async () => assert.equal(await offers.count(), 0));
    }),

  "a forked worktree's work goes only after a yes, also when it is archived": (editor) =>
    inRepository(editor, async () => {
      await editor.send("say: Origin of pelicans.");
      await editor.sees("Origin of pelicans.");
      await editor.rests();
      await editor.command("Treadle: Fork Thread into a Worktree");
      await editor.sees("nothing to apply", ".worktree");
      await editor.send("write: precious.txt Work");
      await editor.sees("1 file not applied", ".worktree");
      await editor.rests();
      // The panel cannot look while there is no server, and must stop saying so afterwards.
      await killAndRestart(editor, async () => {
        await editor.button("Apply").click();
        await editor.sees("It could not be looked through", ".worktree");
        await editor.command("Notifications: Clear All Notifications");
      });
      await editor.chat.getByText("It could not be looked through").waitFor({ state: "detached" });
      await editor.send("/threads");
      await editor.fillPicker("pelicans");
      await editor.choose("worktree");

      await editor.button("Discard…").click();
      await dialog(editor, /lose its work.*Not applied: precious.txt/s)("Cancel");
      await editor.send("/archive");
      await dialog(editor, "precious.txt")("Leave It for Later");
      await editor.button("Work waits in 1 worktree").waitFor();
      assert.equal(await editor.chat.locator(".banners .notice").count(), 0);
      await editor.photograph("worktree-waits");
      await editor.button("Work waits in 1 worktree").click();
      await editor.choose("1 file not applied · archived");
      await editor.sees("1 file not applied", ".worktree");
      assert.ok(isInWorktree(editor, "precious.txt"));

      await editor.send("/archive");
      await dialog(editor, "precious.txt")("Discard…");
      await dialog(editor, "lose its work")("Discard");
      await editor.chat.locator(".greeting").waitFor();
      assert.ok(!isInWorktree(editor, "precious.txt"));
      assert.ok(!existsSync(editor.path("shop/precious.txt")));
    }),

  "a worktree's panel stays true while another window has its thread": (editor) =>
    inRepository(editor, async () => {
      await editor.send("/worktree write: shared.txt Work");
      await editor.sees("1 file not applied", ".worktree");
      await editor.rests();
      await editor.send("/stage");
      await editor.page.locator(".notification-toast", { hasText: "in a worktree" }).waitFor();
      await editor.command("Notifications: Clear All Notifications");
      await editor.box.fill("hang: Over there.");
      await draftIsSaved(editor, "Over there.");
      await editor.inSecondWindow(async (second) => {
        await second.button("Apply").click();
        await second.sees("nothing to apply", ".worktree");
        await editor.sees("nothing to apply", ".worktree");
        await second.button("Send").click();
        await second.sees("Over there.");
        await reloadWindow(editor);
        await editor.button("Continue Here").waitFor();
        await editor.sees("nothing to apply", ".worktree");
        await second.button("Stop").click();
        await second.rests();
      });
      rmSync(editor.path("shop/shared.txt"));
    }),

  "a message that follows /worktree at once goes there": (editor) =>
    inRepository(editor, async () => {
      for (const text of ["/worktree", "write: hasty.txt Work"]) await editor.send(text);
      await editor.sees("1 file not applied", ".worktree");
      await editor.rests();
      assert.ok(!existsSync(editor.path("shop/hasty.txt")));
    }),

  "what waits for a worktree to be made would survive a reload": (editor) =>
    inRepository(editor, async () => {
      const server = serverPid(editor);
      process.kill(server, "SIGSTOP");
      try {
        for (const text of ["/worktree say: Slow to copy.", "say: Sent meanwhile."]) {
          await editor.send(text);
          await draftIsSaved(editor, text);
        }
      } finally {
        process.kill(server, "SIGCONT");
      }
      await editor.sees("say: Slow to copy.", ".user:not(.unseen)");
      await editor.sees("say: Sent meanwhile.", ".user:not(.unseen)");
      await editor.rests();
      const sent = await editor.chat.locator(".row.user .text").allInnerTexts();
      assert.deepEqual(sent, ["say: Slow to copy.", "say: Sent meanwhile."]);
      await draftIs(editor, "");
    }),

  "a worktree that no thread is left for can still be applied": (editor) =>
    inRepository(editor, async () => {
      await editor.send("/worktree");
      await editor.sees("nothing to apply", ".worktree");
      const path = await editor.chat.locator(".worktree .title").getAttribute("title");
      editor.write(`${path?.slice(editor.root.length) ?? ""}/by-hand.txt`, "Mine\n");
      await editor.sees("1 file not applied", ".worktree");
      await editor.newThread();
      await editor.button("Work waits in 1 worktree").click();
      await editor.choose("1 file not applied");
      await editor.choice("Review by-hand.txt").waitFor();
      await editor.choose("Apply");
      await eventually(() => assert.equal(editor.read("shop/by-hand.txt"), "Mine\n"));
      rmSync(editor.path("shop/by-hand.txt"));
    }),
};
