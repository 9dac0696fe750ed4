// Models of several providers, a thread's cost, and a config that is broken meanwhile.

import assert from "node:assert/strict";

import { type Editor, eventually, required } from "../editor";
import { draftIs, reloadWindow, withConfig } from "./window";

const SECOND = `[model_providers.second]
name = "Second Cloud"
base_url = "${required("TREADLE_TEST_MODEL_URL")}"
experimental_bearer_token = "second"
[model_dialects."zebra-large"]
price = { input = 10.0, output = 100.0 }
`;

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "one picker has every provider's models, and moves the thread, whose cost is shown"(
    editor,
  ) {
    await withConfig(editor, SECOND, async () => {
      await editor.send("say: Begun here.");
      await editor.sees("Begun here.");
      await editor.rests();
      await editor.button(/^Model/).click();
      await editor.choice("scripted · current").waitFor();
      await editor.choice("zebra-small").waitFor();
      await editor.photograph("models");
      await editor.choose("zebra-large");
      await editor.send("What does it cost?");
      await editor.sees("zebra-large, Bearer second");
      await editor.sees("Begun here.");
      // The first request had no price.
      await editor.sees("$0.42+", ".cost");
      await editor.rests();
      await editor.photograph("cost");
      await reloadWindow(editor);
      await editor.sees("$0.42+", ".cost");
      await editor.newThread();
      await editor.button("Model: zebra-large").waitFor();
      assert.equal(await editor.chat.locator(".cost").count(), 0);
    });
  },

  async "the effort is shown only for a model that has efforts"(editor) {
    await withConfig(editor, SECOND, async () => {
      await editor.button(/^Effort/).waitFor();
      for (const text of ["/model zebra-small", "What does it cost?"]) await editor.send(text);
      await editor.sees("zebra-small, Bearer second");
      await editor.rests();
      assert.equal(await editor.button(/^Effort/).count(), 0);
      await editor.send("/model scripted/gpt-5.5");
      await editor.button(/^Effort/).waitFor();
      await eventually(() => assert.match(editor.read("codex/treadle/config.toml"), /gpt-5.5/));
    });
  },

  async "/model and /effort take a name, and the next message waits for them"(editor) {
    await withConfig(editor, SECOND, async () => {
      for (const text of ["/model gpt-5.3", "/effort low", "Which settings?"])
        await editor.send(text);
      await editor.sees("gpt-5.3 at low");
      await editor.sees("No provider lists gpt-5.3", ".notice");
      await editor.rests();
      await editor.send("/effort lots");
      await editor.page.locator(".notification-toast", { hasText: 'no effort "lots"' }).waitFor();
      await draftIs(editor, "/effort lots");
      await editor.command("Notifications: Clear All Notifications");
      for (const text of ["/model ZEBRA-small", "What does it cost?"]) await editor.send(text);
      await editor.sees("zebra-small, Bearer second");
      await editor.rests();
      await editor.send("/model zebra");
      await editor.choose("zebra-large");
      await editor.button("Model: zebra-large").waitFor();
      await eventually(() => assert.match(editor.read("codex/treadle/config.toml"), /zebra-large/));
    });
  },

  async "a fault in the config opens at its line, and saving the cure starts Treadle"(editor) {
    const line = editor.read("codex/config.toml").split("\n").length;
    await withConfig(editor, "oops\n", async () => {
      await editor.send("say: Mended.");
      await editor.sees(`Open config.toml:${line}`, ".row.notice");
      await editor.command("Treadle: Restart Server");
      await editor.sees("Treadle could not start.", ".notice");
      await editor.button(`Open config.toml:${line}`).click();
      await editor.page.locator(".statusbar", { hasText: `Ln ${line}, Col 1` }).waitFor();
      await editor.page.locator(".editor-instance .monaco-editor.focused").waitFor();
      await editor.photograph("config-fault");
      await editor.page.keyboard.type("# ");
      await editor.page.keyboard.press("Control+s");
      await editor.chat.locator(".banners > *").first().waitFor({ state: "detached" });
      await editor.send("say: Mended.");
      await editor.sees("Mended.");
    });
  },
};
