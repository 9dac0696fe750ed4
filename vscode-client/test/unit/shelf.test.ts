import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { Shelf, type ShelvedChat } from "../../src/host/shelf";

function chat(id: string, text = "", current = false): ShelvedChat {
  return { id, threadId: id, current, draft: { text, attachments: [] }, steps: [] };
}

function scratch(context: TestContext): string {
  const folder = mkdtempSync(join(tmpdir(), "shelf-"));
  context.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

test("a second window leaves the first one's threads and drafts alone", async (context) => {
  const folder = scratch(context);
  const [first, second] = [new Shelf(folder, "/w"), new Shelf(folder, "/w")];
  await first.write([chat("shared"), chat("closed")]);
  await second.read();
  await first.write([chat("shared", "Typed"), chat("closed"), chat("first", "Mine", true)]);
  await second.write([chat("shared"), chat("second", "Yours", true)]);
  assert.deepEqual(await new Shelf(folder, "/w").read(), [
    chat("first", "Mine"),
    chat("shared", "Typed"),
    chat("second", "Yours", true),
  ]);
});

test("a draft that was sent does not come back", async (context) => {
  const shelf = new Shelf(scratch(context), "/w");
  await shelf.write([chat("one", "Typed")]);
  await shelf.write([chat("one")]);
  assert.deepEqual(await shelf.read(), [chat("one")]);
});

test("a file without ids opens, and its entries are replaced", async (context) => {
  const folder = scratch(context);
  const old = [
    { threadId: "one", current: false, draft: { text: "Stored", attachments: [] }, steps: [] },
    { threadId: null, current: true, draft: { text: "Blank", attachments: [] }, steps: [] },
  ];
  const name = `${createHash("sha256").update("/w").digest("hex")}.json`;
  writeFileSync(join(folder, name), JSON.stringify(old));
  const shelf = new Shelf(folder, "/w");
  assert.deepEqual(await shelf.read(), old);
  const reopened = [chat("one", "Stored"), { ...chat("two", "Blank", true), threadId: null }];
  await shelf.write(reopened);
  assert.deepEqual(await shelf.read(), reopened);
});
