// What the user has written is never lost, and never sent twice.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";

import { Connection } from "../../../src/host/connection";
import { type Editor, required } from "../editor";
import { draftIs, draftIsSaved, serverPid } from "./window";

/** Through a server of its own, as another client would. */
async function changeLatestThread(editor: Editor, method: "thread/archive" | "thread/unarchive") {
  const home = [`HOME=${editor.path("home")}`, `CODEX_HOME=${editor.path("codex")}`];
  const command = [...home, required("TREADLE_TEST_EXECUTABLE"), "app-server"];
  const ignore = () => undefined;
  const peer = { responders: {}, notified: ignore, log: ignore, lost: ignore };
  const server = new Connection("env", command, peer);
  try {
    await server.request("initialize", { clientInfo: { name: "test", version: "0" } });
    const archived = method === "thread/unarchive";
    const { data } = await server.request("thread/list", { archived, sortKey: "updated_at" });
    await server.request(method, { threadId: data[0]?.id ?? "" });
  } finally {
    await server.close();
  }
}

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

  async "what is typed straight after /fork, /archive or /new is whole, in the next thread"(
    editor,
  ) {
    const typed = "the quick brown fox jumps over the lazy dog";
    for (const command of ["/fork", "/archive", "/new"]) {
      await editor.send(`say: Before ${command}.`);
      await editor.sees(`Before ${command}.`);
      await editor.rests();
      await editor.send(command);
      await editor.page.keyboard.type(typed, { delay: 5 });
      if (command === "/fork") await editor.sees("Fork of", ".tabs");
      else await editor.chat.locator(".greeting").waitFor();
      await draftIs(editor, typed);
      await draftIsSaved(editor, typed);
    }
  },

  async "a message that comes back joins what is being typed, and moves no caret"(editor) {
    await editor.send("run: until [ -e typing ]; do sleep 0.1; done\nfail: No.");
    await editor.sees("typing", ".command");
    await editor.box.fill("Queued");
    await editor.box.press("Alt+Enter");
    await editor.sees("Queued", ".unseen");
    await editor.box.fill("()");
    await editor.box.press("ArrowLeft");
    editor.write("shop/typing", "");
    let typed = "";
    while (await editor.chat.locator(".unseen").count()) {
      await editor.page.keyboard.type("abcdefghij", { delay: 5 });
      typed += "abcdefghij";
    }
    await editor.page.keyboard.type("!");
    assert.equal(await editor.box.inputValue(), `Queued\n\n(${typed}!)`);
    await draftIsSaved(editor, `"Queued\\n\\n(${typed}!)"`);
    rmSync(editor.path("shop/typing"));
  },

  async "a command that fails gives its text back, also when more is typed"(editor) {
    const server = serverPid(editor);
    process.kill(server, "SIGSTOP");
    try {
      await editor.send("/worktree A long task");
      await editor.page.keyboard.type("An afterthought");
      await draftIsSaved(editor, "An afterthought");
    } finally {
      process.kill(server, "SIGCONT");
    }
    await draftIs(editor, "/worktree A long task\n\nAn afterthought");
    await editor.command("Notifications: Clear All Notifications");
  },

  async "what is typed while the server restarts is whole"(editor) {
    await editor.send("say: Before the restart.");
    await editor.sees("Before the restart.");
    await editor.rests();
    process.kill(serverPid(editor), "SIGKILL");
    await editor.button("Restart").click();
    await editor.box.focus();
    let typed = "";
    while (await editor.chat.getByText(/The Treadle server stopped|Restarting Treadle/).count()) {
      await editor.page.keyboard.type("abcdefghij", { delay: 5 });
      typed += "abcdefghij";
    }
    assert.equal(await editor.box.inputValue(), typed);
    await draftIsSaved(editor, `"${typed}"`);
  },

  async "a thread that cannot be resumed keeps its draft until it can"(editor) {
    await editor.send("say: Remember the newt.");
    await editor.sees("Remember the newt.");
    await editor.rests();
    await editor.box.fill("recall: newt");
    process.kill(serverPid(editor), "SIGKILL");
    await changeLatestThread(editor, "thread/archive");
    await editor.button("Restart").click();
    await editor.sees(/could not be resumed.*archived/, ".notice");
    await editor.sees("Remember the newt.");
    await editor.photograph("unresumed");
    await changeLatestThread(editor, "thread/unarchive");
    await editor.button("Send").click();
    await editor.sees("say: Remember the newt.");
  },

  async "a half-filled form outlasts a look at another thread"(editor) {
    await editor.send("/plan ask: Which rounding? | Half up | Half even");
    await editor.chat.getByRole("radio", { name: /^Half even/ }).check();
    await editor.chat.getByRole("textbox", { name: "Question" }).fill("As banks do");
    await editor.newThread();
    await editor.chat.locator(".tabs .waiting").click();
    await editor.button("Answer").click();
    await editor.sees(/Half even.*As banks do/s);
  },

  async "a half-written reason or answer goes to the message box when its request goes"(editor) {
    const reason = editor.chat.getByRole("textbox", { name: "Decline with a reason" });
    await editor.send("escalate: true");
    await reason.fill("Use the");
    await draftIsSaved(editor, "Use the");
    process.kill(serverPid(editor), "SIGKILL");
    await draftIs(editor, "Use the");
    await editor.page.keyboard.type(" Makefile");
    await draftIs(editor, "Use the Makefile");
    await editor.button("Restart").click();
    await editor.button("Restart").waitFor({ state: "detached" });

    await editor.send("/plan ask: Which rounding? | Half up | Half even");
    await editor.chat.getByRole("textbox", { name: "Question" }).fill("As shops do");
    await editor.page.keyboard.press("Escape");
    await draftIs(editor, "As shops do");
  },

  async "a message that steered a turn is not in the box after a crash or a reload"(editor) {
    const crash = async () => {
      process.kill(serverPid(editor), "SIGKILL");
      await editor.button("Restart").click();
    };
    const reload = () => editor.reloadPage();
    for (const [name, end] of Object.entries({ crash, reload })) {
      await editor.send("escalate: true");
      await editor.sees("Run this command?", ".prompt");
      await editor.send(`Steered before the ${name}`);
      await editor.box.fill(`Typed before the ${name}`);
      await draftIsSaved(editor, `"Typed before the ${name}"`);
      await end();
      await editor.sees(`Steered before the ${name}`, ".user:not(.unseen)");
      await draftIs(editor, `Typed before the ${name}`);
    }
  },

  async "queued messages that return bring one copy of their chip"(editor) {
    editor.write("shop/queued.txt", "");
    await editor.openFile("queued.txt");
    await editor.send("hang: Waiting.");
    await editor.sees("Waiting.");
    for (const text of ["One", "Two"]) {
      await editor.box.fill(text);
      await editor.box.press("Alt+Enter");
      await editor.sees(text, ".unseen");
    }
    await editor.button("Stop").click();
    await draftIs(editor, "One\n\nTwo");
    assert.deepEqual(await editor.chat.locator(".composer .chip").allInnerTexts(), ["queued.txt"]);
    await editor.button("Remove queued.txt").click();
  },
};
