// Sub-agents, nested in their parent's transcript.

import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";

import { type Editor, eventually } from "../editor";
import { killAndRestart, reloadWindow } from "./window";

function call(tool: string, given: object): string {
  return `call: ${tool} ${JSON.stringify(given)}`;
}

function spawnLens(editor: Editor, message: string): string {
  const role = 'description = "Looks."\ndeveloper_instructions = "Look."\n';
  editor.write("codex/agents/scout.toml", `${role}nickname_candidates = ["Lens"]\n`);
  return call("spawn_agent", { message, agent_type: "scout" });
}

function cards(editor: Editor) {
  return editor.chat.getByRole("region", { name: "Sub-agent Lens" });
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a sub-agent asks by name, patches an unsaved buffer, and is shown after a reload"(editor) {
    editor.write("shop/nested.txt", "one\n\ntwo\n");
    await editor.openFile("nested.txt");
    await editor.page.keyboard.type("typed ");
    const patch = "*** Begin Patch\n*** Update File: nested.txt\n@@\n-two\n+2\n*** End Patch";
    await editor.send(
      [
        spawnLens(editor, `escalate: seq 101 110\n${patch}\nsay: Counted.`),
        call("wait_agent", { targets: ["Lens"] }),
        call("send_input", { target: "Lens", message: "say: Looked again." }),
        call("wait_agent", { targets: ["Lens"] }),
        "say: All done.",
      ].join("\n"),
    );
    await editor.sees("Sub-agent Lens (scout) asks.", ".prompt");
    await editor.sees(/working.*seq 101 110/s, ".agent");
    await editor.photograph("agent-asks");
    await editor.button("Run").click();
    await editor.sees("1 file changed", ".changes");
    assert.equal(editor.read("shop/nested.txt"), "typed one\n\n2\n");

    for (const isStored of [false, true]) {
      if (isStored) await reloadWindow(editor);
      const [first, second] = [cards(editor).first(), cards(editor).nth(1)];
      await second.locator(".message", { hasText: "Looked again." }).waitFor();
      await first.getByRole("button", { name: /Lens scout done/ }).click();
      await first.locator(".patch", { hasText: "Edited nested.txt" }).waitFor();
      assert.deepEqual(await first.locator(".message").allInnerTexts(), ["Counted."]);
      assert.equal(await editor.chat.locator(".command").count(), 1);
      assert.equal(await editor.chat.locator(".patch").count(), 1);
    }
    await editor.photograph("agent-open");
    await editor.button("Open the whole output").click();
    await editor.page.locator(".view-line", { hasText: "101" }).waitFor();
  },

  async "a second sub-agent's request does not take the click that is meant for the first"(editor) {
    const [first, second] = [editor.path("asked-first"), editor.path("asked-second")];
    const wait = "run: until [ -e asking ]; do sleep 0.1; done";
    await editor.send(
      [
        call("spawn_agent", { message: `escalate: touch ${first}` }),
        call("spawn_agent", { message: `${wait}\nescalate: touch ${second}` }),
        "say: Started.",
      ].join("\n"),
    );
    await editor.sees("asked-first", ".prompt");
    await editor.sees("asking", ".agent .command");
    editor.write("shop/asking", "");
    await editor.sees("asked-second", ".agent .command");
    await editor.chat
      .locator(".prompt .others")
      .or(editor.chat.locator(".prompt").nth(1))
      .waitFor();
    await editor.photograph("agents-ask");
    // The lowest, as the first one's was before the second came.
    await editor.button("Run").click();
    await eventually(() => assert.ok(existsSync(first) || existsSync(second)));
    assert.ok(!existsSync(second));
    await editor.sees("asked-second", ".prompt");
    await editor.button("Decline").click();
    await editor.rests();
    rmSync(editor.path("shop/asking"));
  },

  async "a sub-agent streams, and is not shown as working once its server is killed"(editor) {
    await editor.send(`${spawnLens(editor, "hang: Halfway there.")}\nsay: Started.`);
    await editor.sees("Halfway there.", ".agent .message");
    await killAndRestart(editor, () => editor.sees("stopped", ".agent .verdict"));
    await editor.sees("stopped", ".agent .verdict");
    await eventually(async () => assert.equal(await editor.chat.locator(".spin").count(), 0));
  },
};
