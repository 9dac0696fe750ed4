import assert from "node:assert/strict";
import { test } from "node:test";

import { Draft } from "../../src/host/draft";

test("keys that cross with returned messages do not erase them", () => {
  const draft = new Draft(() => undefined);
  const type = (text: string, returns: number) => draft.typed({ key: draft.key, text, returns });
  type("a", 0);
  draft.putBack({ text: "One" });
  draft.putBack({ text: "Two" });
  type("ab", 0);
  assert.equal(draft.message.text, "Two\n\nOne\n\nab");
  type("One\n\nabc", 1);
  assert.equal(draft.message.text, "Two\n\nOne\n\nabc");
  type("", 2);
  assert.ok(draft.isEmpty);
});
