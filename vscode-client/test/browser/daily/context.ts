// What goes with a message. With no directive in it, the scripted model says back what it got.

import assert from "node:assert/strict";

import { type Editor, eventually } from "../editor";
import { draftIs } from "./window";

function chipsAre(editor: Editor, labels: string[], selector = ".composer"): Promise<void> {
  return eventually(async () => {
    const shown = await editor.chat.locator(`${selector} .chip`).allInnerTexts();
    assert.deepEqual(shown, labels);
  });
}

function pasteImage(box: Element, width: number): Promise<void> {
  const canvas = new OffscreenCanvas(width, 40);
  const pen = canvas.getContext("2d");
  if (pen) pen.fillStyle = "teal";
  pen?.fillRect(0, 0, 40, 40);
  return canvas.convertToBlob().then((blob) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([blob], "square.png", { type: blob.type }));
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
  });
}

async function copyTextAndImage(text: string): Promise<void> {
  const canvas = new OffscreenCanvas(40, 40);
  canvas.getContext("2d")?.fillRect(0, 0, 40, 40);
  const parts = { "text/plain": text, "image/png": await canvas.convertToBlob() };
  await navigator.clipboard.write([new ClipboardItem(parts)]);
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "a selection, a file, a skill and an image are chips, and reach the model"(editor) {
    await editor.openFile("cart.py");
    await editor.page.keyboard.press("Control+Home");
    await chipsAre(editor, ["cart.py"]);
    await editor.page.keyboard.press("Shift+End");
    await chipsAre(editor, ["cart.py:1"]);
    await editor.box.fill("$tid");
    await editor.chat.getByRole("option", { name: /tidy/ }).click();
    await editor.box.evaluate(pasteImage, 40);
    await chipsAre(editor, ["cart.py:1", "tidy", "Image"]);
    await editor.box.pressSequentially("What did you get? @chks");
    await editor.chat.getByRole("option", { name: /checks/ }).waitFor();
    await editor.photograph("context");
    await editor.chat.getByRole("option", { name: /checks/ }).click();
    assert.equal(await editor.box.inputValue(), "What did you get? checks.py ");
    await editor.box.press("Enter");
    await chipsAre(editor, ["tidy", "Image", "checks.py", "cart.py:1"], ".user");
    for (const part of [
      "1 image",
      "Sort the imports.",
      "shop/checks.py",
      '"""A shopping cart."""',
    ]) {
      await editor.sees(part);
    }
    await chipsAre(editor, ["cart.py:1"]);
  },

  async "the active editor can be left out, and a selection added by command"(editor) {
    await editor.openFile("cart.py");
    await editor.button("Leave out the active editor").click();
    await editor.send("Nothing else");
    await editor.sees(/^You said: Nothing else$/);
    await editor.command("Treadle: Add to Treadle Chat");
    await editor.button(/^Remove cart\.py/).click();
    await editor.button("Include the active editor").click();
  },

  async "a quick fix brings the problem and its lines"(editor) {
    editor.write("shop/broken.json", '{\n  "a": 1\n  "b": 2\n}\n');
    await editor.openFile("broken.json");
    await editor.page.locator(".squiggly-error").first().waitFor();
    await editor.page.keyboard.press("F8");
    await editor.page.locator(".codicon-light-bulb, .codicon-gutter-lightbulb").first().waitFor();
    await editor.page.keyboard.press("Control+.");
    await editor.page.locator(".action-widget", { hasText: "Fix with Treadle" }).waitFor();
    await editor.page.keyboard.press("Enter");
    await chipsAre(editor, ["broken.json", "1 problem", "broken.json:3"]);
    await editor.box.press("Enter");
    await editor.sees(/Fix this problem.*broken\.json:3: error: Expected comma.*"b": 2/s);
    await editor.rests();
    await editor.send("What of @problems now?");
    await editor.sees(/What of @problems now.*broken\.json:3: error: Expected comma/s);
  },

  async "a large image is scaled to the size that the server takes"(editor) {
    await editor.box.evaluate(pasteImage, 4000);
    const image = editor.chat.locator(".composer .chip img");
    const sizeOf = (shown: HTMLImageElement) => [shown.naturalWidth, shown.naturalHeight];
    await eventually(async () => assert.deepEqual(await image.evaluate(sizeOf), [2000, 20]));
    await editor.button("Remove Image").click();
  },

  async "pasting text with an image keeps both"(editor) {
    await editor.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
    await editor.page.evaluate(copyTextAndImage, "A caption");
    await editor.box.press("Control+v");
    await chipsAre(editor, ["Image"]);
    await draftIs(editor, "A caption");
    await editor.button("Remove Image").click();
  },
};
