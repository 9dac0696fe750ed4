// A thread that passes between this window and another server, here that of `treadle exec`.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";

import { type Editor, eventually, required } from "../editor";
import { draftIs, draftIsSaved, serverPid } from "./window";

const ELSEWHERE = "opened in another window or terminal";

async function inTerminal(editor: Editor, ...args: string[]): Promise<void> {
  const env = {
    PATH: "/usr/bin:/bin",
    HOME: editor.path("home"),
    CODEX_HOME: editor.path("codex"),
  };
  const options = { cwd: editor.path("shop"), env };
  const running = promisify(execFile)(required("TREADLE_TEST_EXECUTABLE"), args, options);
  running.child.stdin?.end();
  await running;
}

function continueInTerminal(editor: Editor, ...args: string[]): Promise<void> {
  return inTerminal(editor, "exec", "--resume", "last", ...args);
}

async function begin(editor: Editor, text = "say: First."): Promise<void> {
  await editor.send(text);
  await editor.sees("First.");
  await editor.rests();
}

function answersAre(editor: Editor, ...answers: string[]): Promise<void> {
  return eventually(async () =>
    assert.deepEqual(await editor.chat.locator(".row.message").allInnerTexts(), answers),
  );
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a thread that is opened elsewhere stays there until the next message"(editor) {
    await begin(editor);
    await editor.box.fill("say: Third.");
    await continueInTerminal(editor, "-m", "other-model", "say: Second.");
    await editor.sees(ELSEWHERE, ".notice");
    await editor.photograph("elsewhere");
    await draftIs(editor, "say: Third.");
    await answersAre(editor, "First.");
    await editor.box.press("Enter");
    await answersAre(editor, "First.", "Second.", "Third.");
    await editor.button("Model: other-model").waitFor();
    assert.equal(await editor.chat.getByText(ELSEWHERE).count(), 0);
  },

  async "a draft that has been sent from elsewhere is repeated only on purpose"(editor) {
    await begin(editor);
    await editor.box.fill("say: Second.");
    await continueInTerminal(editor, "say: Second.");
    await editor.sees(ELSEWHERE, ".notice");
    await editor.box.press("Enter");
    await editor.sees("already been sent from elsewhere", ".notice");
    await draftIs(editor, "say: Second.");
    await answersAre(editor, "First.", "Second.");
    await editor.box.press("Enter");
    await answersAre(editor, "First.", "Second.", "Second.");
  },

  async "undo takes a thread back, and sees what was changed and undone elsewhere"(editor) {
    await begin(editor, "write: here.txt Here\nsay: First.");
    await continueInTerminal(editor, "write: there.txt There\nsay: Second.");
    await editor.sees(ELSEWHERE, ".notice");
    await editor.send("/undo");
    await editor.sees("1 file restored", ".changes");
    await answersAre(editor, "First.", "Second.");
    assert.ok(existsSync(editor.path("shop/here.txt")));
    assert.ok(!existsSync(editor.path("shop/there.txt")));

    await inTerminal(editor, "undo");
    await editor.button("Continue Here").click();
    const restored = editor.chat.locator(".changes", { hasText: "1 file restored" });
    await eventually(async () => assert.equal(await restored.count(), 2));
  },

  async "a thread that is at work elsewhere keeps its draft, also through a reload"(editor) {
    await begin(editor);
    const cmd = "touch begun; until [ -e done ]; do sleep 0.1; done";
    const call = `call: exec_command ${JSON.stringify({ cmd, yield_time_ms: 300_000 })}`;
    const working = continueInTerminal(editor, `${call}\nsay: Second.`);
    try {
      await eventually(() => assert.ok(existsSync(editor.path("shop/begun"))));
      await editor.sees(ELSEWHERE, ".notice");
      await editor.send("say: Third.");
      await editor.sees(/not sent.*is running in another window or terminal/, ".notice");
      await draftIs(editor, "say: Third.");
      await draftIsSaved(editor, "say: Third.");
      await editor.reloadPage();
      await editor.sees("touch begun", ".command");
      await editor.sees(ELSEWHERE, ".notice");
      await draftIs(editor, "say: Third.");
    } finally {
      editor.write("shop/done", "");
      await working;
    }
    await editor.box.press("Enter");
    await answersAre(editor, "First.", "Second.", "Third.");
  },

  async "a message sent before the window hears of the handover still brings the newer turns"(
    editor,
  ) {
    await begin(editor);
    const server = serverPid(editor);
    process.kill(server, "SIGSTOP");
    try {
      await continueInTerminal(editor, "say: Second.");
      await editor.send("say: Third.");
      await editor.sees("say: Third.", ".unseen");
    } finally {
      process.kill(server, "SIGCONT");
    }
    await answersAre(editor, "First.", "Second.", "Third.");
    assert.equal(await editor.chat.getByText(ELSEWHERE).count(), 0);
  },
};
