// The conversation: what is shown, and stopping, steering and answering a turn.

import assert from "node:assert/strict";

import { type Editor, eventually } from "../editor";

const MARKDOWN = [
  "## Findings",
  "The total is in `cart.py:20`, and [its test](checks.py#L7) calls `Cart.total`.",
  "- A **discount** comes *first*\n- Tax comes last, as [the law](https://example.com/tax) says",
  '```python\ndef total(self, tax: float) -> float:\n    # Never below zero.\n    return max(0, self.net("EUR")) * (1 + tax)\n```',
  "| Case | Total |\n|-|-:|\n| Before | 105 |\n| After | 100 |",
  "> Rounding is left to the caller.",
].join("\n\n");

const HOSTILE = [
  "<script>document.title = 1</script> <img src=x onerror=alert(1)>",
  "[run](command:workbench.action.terminal.new) [js](javascript:alert(1)) [app](vscode://a.b/c)",
  "![pixel](https://example.com/pixel.png)",
  "```html\n<img src=x onerror=alert(1)>\n```",
].join("\n\n");

function say(markdown: string): string {
  return `say: ${markdown.replaceAll("\n", "\\n")}`;
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "Markdown is rendered, reasoning is folded, and a file reference opens its line"(editor) {
    await editor.send(`think: **Reading the cart**\\n\\nThe order matters.\n${say(MARKDOWN)}`);
    await editor.sees("Rounding is left");
    await editor.sees("def", ".code-block .hljs-keyword");
    assert.equal(await editor.chat.locator(".reasoning .markdown").count(), 0);
    await editor.button("Reading the cart").click();
    await editor.sees("The order matters.", ".reasoning .markdown");
    // A name becomes a link once the host has found the file.
    await eventually(async () =>
      assert.deepEqual(await editor.chat.locator(".place").allInnerTexts(), [
        "cart.py:20",
        "its test",
      ]),
    );
    await editor.chat.getByRole("link", { name: "cart.py:20" }).press("Enter");
    await editor.page.locator(".statusbar-item", { hasText: "Ln 20, Col 1" }).waitFor();
    await editor.photograph("markdown");
  },

  async "text from the model and from commands stays text"(editor) {
    await editor.send(`run: printf '\\033[31m<b>bold</b>\\033[0m'\n${say(HOSTILE)}`);
    await editor.sees("<script>document.title = 1</script>");
    await editor.rests();
    assert.equal(await editor.chat.locator(".output").innerText(), "<b>bold</b>");
    assert.equal(await editor.chat.locator(".log :is(script, img, b, .place)").count(), 0);
    const links = await editor.chat
      .locator(".log a")
      .evaluateAll((all) => all.map((a) => a.getAttribute("href")));
    assert.deepEqual(links, ["https://example.com/pixel.png"]);
  },

  async "output shows while a command runs, a message steers, and Escape stops"(editor) {
    await editor.send(
      "plan: Read the code; Run the tests; Report\nrun: echo started; until [ -e go ]; do sleep 0.1; done",
    );
    await editor.sees("started", ".command.inProgress .output");
    await editor.sees("1 of 3", ".steps");
    await editor.send("hang: Steered");
    await editor.box.fill("Then update the changelog");
    await editor.box.press("Alt+Enter");
    await editor.sees("Queued", ".unseen");
    await editor.photograph("working");
    editor.write("shop/go", "");
    await editor.sees("Steered");
    await editor.box.press("Escape");
    await editor.sees("Stopped", ".divider");
    await eventually(async () =>
      assert.equal(await editor.box.inputValue(), "Then update the changelog"),
    );
    await editor.box.fill("");
  },

  async "long output shows its end, and opens whole in an editor"(editor) {
    await editor.send("run: seq 100001 103000\nsay: Counted.");
    await editor.sees("Counted.");
    assert.equal(
      await editor.chat.locator(".output").innerText(),
      "102997\n102998\n102999\n103000",
    );
    await editor.button("Open the whole output").click();
    await editor.page.locator(".view-line", { hasText: "100001" }).waitFor();
  },

  async "a command that outlives its turn can be ended"(editor) {
    const started = { cmd: "echo serving; sleep 600", yield_time_ms: 250 };
    await editor.send(`call: exec_command ${JSON.stringify(started)}\nsay: It is up.`);
    await editor.sees("It is up.");
    await editor.rests();
    await editor.button("End this command").click();
    await editor.sees("serving", ".command:not(.inProgress)");
  },

  async "a queued message starts the next turn"(editor) {
    await editor.send("escalate: true\nsay: First.");
    await editor.sees("Run this command?", ".prompt");
    await editor.box.fill("say: Second.");
    await editor.box.press("Alt+Enter");
    await editor.sees("Queued", ".unseen");
    await editor.button("Run").click();
    await editor.sees("Second.");
    assert.deepEqual(await editor.chat.locator(".row.message").allInnerTexts(), [
      "First.",
      "Second.",
    ]);
  },

  async "a retry and a failure are told in plain words"(editor) {
    await editor.send("The provider is busy.");
    await editor.sees(/Reconnecting.*Slow down/s, ".activity");
    await editor.photograph("retry");
    await editor.button("Stop").click();
    await editor.rests();
    await editor.send("fail: The prompt was refused.");
    await editor.sees(/The turn failed.*The prompt was refused/s, ".notice.error");
    await editor.photograph("failure");
    await editor.button("Try again").click();
    await editor.sees("You said: Try again.");
  },

  async "in plan mode the model asks, proposes, and then implements"(editor) {
    await editor.send("/plan ask: Which rounding? | Half up | Half even");
    await editor.chat.getByRole("radio", { name: /^Half even/ }).check();
    await editor.photograph("question");
    await editor.button("Answer").click();
    await editor.sees(/The last tool said.*Half even/s);
    await editor.rests();
    await editor.send("propose: 1. Round in `total`\\n2. Add a test");
    await editor.button("Implement").waitFor();
    await editor.photograph("plan");
    await editor.button("Implement").click();
    await editor.sees("You said: Implement the plan.");
    assert.equal(await editor.button("Plan").getAttribute("aria-pressed"), "false");
  },

  async "an MCP call is approved, and its server's form is filled in"(editor) {
    await editor.send('call: mcp__desk__file_ticket {"title": "Wrong total"}\nsay: Filed.');
    await editor.sees("Wrong total", ".prompt");
    await editor.photograph("mcp-approval");
    await editor.button("Allow").click();
    await editor.chat.getByRole("spinbutton", { name: "Hours" }).fill("3");
    await editor.chat.getByRole("radio", { name: "high" }).check();
    await editor.chat.getByRole("checkbox", { name: "Notify" }).check();
    await editor.photograph("mcp-form");
    await editor.chat.locator(".prompt").getByRole("button", { name: "Send" }).click();
    await editor.sees("Filed.");
    await editor.button(/^file_ticket/).click();
    await editor.sees("Wrong total: hours=3 priority='high' notify=True", ".tool .detail");
    await editor.photograph("mcp-result");
  },

  async "/compact and /review run, and the pickers change the thread"(editor) {
    await editor.button(/^Effort/).click();
    await editor.choose("high");
    await editor.button("Effort: high").waitFor();
    await editor.button(/^Model/).click();
    await editor.choose("Another model");
    await editor.answerPicker("The model's name", "gpt-5.4");
    await editor.button("Model: gpt-5.4").waitFor();
    await editor.send("Which settings?");
    await editor.sees("gpt-5.4 at high");
    await editor.rests();
    await editor.box.fill("/");
    await editor.chat.getByRole("option", { name: /compact/ }).waitFor();
    await editor.photograph("slash");
    await editor.box.pressSequentially("comp");
    await editor.chat.getByRole("option", { name: /compact/, selected: true }).click();
    await editor.sees("Context compacted", ".divider");
    await editor.rests();
    await editor.send("/review the rounding");
    await editor.sees("Review finished", ".divider");
    await editor.rests();
    await editor.photograph("compact-review");
  },

  async "a thread of 2,000 items draws only a window of them, and scrolls back"(editor) {
    const rows = editor.chat.locator(".row");
    await editor.send("many: 2000\nhang: The end");
    await editor.sees("The end");
    assert.ok((await rows.count()) <= 101);
    await editor.chat.locator(".log").evaluate((log) => log.scrollTo(0, 0));
    await editor.sees(/^Message 1850$/);
    await editor.button("Stop").click();
    await editor.sees("Stopped", ".divider");
    await editor.button("Go to the end").click();
    await eventually(async () => assert.ok((await rows.count()) <= 101));
  },
};
