// A file of ten lines, and steps in reviewing changes to it.

import assert from "node:assert/strict";

import { type Editor, eventually } from "../editor";

const LINES = "one two three four five six seven eight nine ten".split(" ");

export function text(changes: Record<string, string> = {}, ending = "\n"): string {
  return LINES.map((line) => (changes[line] ?? line) + ending).join("");
}

export function twoHunks(file: string): string {
  return `*** Begin Patch\n*** Update File: ${file}\n@@\n-two\n+TWO\n@@\n-nine\n+NINE\n*** End Patch`;
}

export function holds(editor: Editor, file: string, expected: string): Promise<void> {
  return eventually(() => assert.equal(editor.read(`shop/${file}`), expected));
}

export async function hunksLeft(editor: Editor, count: number): Promise<void> {
  await editor.page
    .locator(".codelens-decoration", { hasText: new RegExp(`1\\sof\\s${count}`) })
    .waitFor();
  await eventually(async () => assert.equal(await editor.lens("Accept").count(), count));
}

export async function typeUnsaved(editor: Editor, file: string): Promise<void> {
  await editor.openFile(file);
  await editor.page.keyboard.type("typed ");
  await editor.page.locator(".tab.active.dirty").waitFor();
}

export async function typeAfter(editor: Editor, line: RegExp, typed: string): Promise<void> {
  const lines = editor.page.locator(".monaco-diff-editor .modified .view-line");
  await lines.filter({ hasText: line }).click();
  await editor.page.keyboard.type(typed);
}

export async function diffIs(editor: Editor, title: string): Promise<void> {
  await editor.page.locator(".tab.active", { hasText: title }).waitFor();
}
