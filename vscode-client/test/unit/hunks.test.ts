import assert from "node:assert/strict";
import { test } from "node:test";

import {
  applyHunks,
  asEdited,
  asFileText,
  baselineOf,
  hunksBetween,
} from "../../src/host/review/hunks";
import { settle } from "../../src/host/review/settlement";

/** A seeded source of whole numbers below a bound. */
function dice(seed: number): (bound: number) => number {
  return (bound) => (seed = (seed * 48271) % 2147483647) % bound;
}

function randomText(roll: (bound: number) => number, endings = ["\n"]): string {
  const line = () => `${"abcde".charAt(roll(6))}${endings[roll(endings.length)] ?? ""}`;
  return Array.from({ length: roll(12) }, line).join("") + (roll(3) ? "" : "end");
}

test("deciding hunks in any order ends: at the new text if all are accepted, at the old if none is", () => {
  const roll = dice(1);
  for (let round = 0; round < 2000; round++) {
    let [left, right] = [randomText(roll), randomText(roll)];
    assert.equal(applyHunks(left, hunksBetween(left, right)), right);
    const only = [null, "accept", "reject"][roll(3)];
    const expected = only === "accept" ? right : left;
    for (let steps = 0; left !== right; steps++) {
      assert.ok(steps < 30);
      const rest = hunksBetween(left, right);
      const chosen = rest.splice(roll(rest.length), 1);
      if (only ? only === "accept" : roll(2)) left = applyHunks(left, chosen);
      else right = applyHunks(left, rest);
    }
    if (only) assert.equal(left, expected);
  }
});

test("file text reads back as what was edited, and an unedited file keeps every byte", () => {
  const roll = dice(2);
  for (let round = 0; round < 2000; round++) {
    const original = randomText(roll, ["\n", "\r\n"]);
    const edited = randomText(roll);
    assert.equal(asFileText(asEdited(original), original), original);
    assert.equal(asEdited(asFileText(edited, original)), edited);
  }
});

test("a changed line takes the ending of the line that it replaces", () => {
  assert.equal(asFileText("a\nB\nc\nD\ne\n", "a\r\nb\r\nc\nd\n"), "a\r\nB\r\nc\nD\ne\n");
  assert.equal(asFileText("a\nb\n", "a\r\n"), "a\r\nb\r\n");
});

test("the baseline of a turn holds later edits, except those to the turn's own lines", () => {
  const [before, after] = ["a\nb\nc\nd\ne\n", "a\nB\nc\nd\ne\n"];
  assert.equal(baselineOf(before, after, after), before);
  assert.equal(baselineOf(before, after, "a\nB\nc\nd\nmine\n"), "a\nb\nc\nd\nmine\n");
  assert.equal(baselineOf(before, after, "a\nmine\nc\nd\ne\n"), before);
  assert.equal(baselineOf(before, after, "a\nb\nc\nd\nmine\n"), "a\nb\nc\nd\nmine\n");
});

test("rejecting a turn's hunk keeps the user's lines just above and below it", () => {
  const cases = [
    ["a\nb\nc\n", "a\nB\nc\n", "a\nB\nmine\nc\n", "a\nb\nmine\nc\n"],
    ["a\nb\nc\n", "a\nB\nc\n", "a\nmine\nB\nc\n", "a\nmine\nb\nc\n"],
    ["a\nb\nc\n", "a\nB\nc\n", "my a\nB\nmy c\n", "my a\nb\nmy c\n"],
    ["a\n", "a\nnew\n", "a\nnew\nmine\n", "a\nmine\n"],
    // No line is doubled, and no two are joined.
    ["a\nb\nc\n", "a\nc\n", "a\nb\nmy c\n", "a\nb\nc\n"],
    ["a\nb", "a\nB\n", "a\nB\nmine\n", "a\nb"],
  ] as const;
  for (const [before, after, now, baseline] of cases) {
    assert.equal(baselineOf(before, after, now), baseline, now);
  }
});

test("a moved file stays where it is if its new place is rejected", () => {
  const source = { path: "/old", before: "a\n", after: null };
  const target = { path: "/new", before: null, after: "a\n" };
  const reply = (edited: string) =>
    settle(
      [
        { file: source, edited: "", accepted: true, movedTo: "/new" },
        { file: target, edited, accepted: edited !== "" },
      ],
      "accept",
    );
  assert.deepEqual(reply(""), { decision: "decline" });
  assert.deepEqual(reply("a\n"), { decision: "accept" });
});

test("a review becomes the reply that it means", () => {
  const amended = (text: string | null) => ({
    decision: "accept",
    treadle: { files: [{ path: "/f", text }] },
  });
  const cases = [
    ["a\r\n", "b\r\n", "b\n", true, { decision: "accept" }],
    ["a\r\n", "b\r\n", "a\n", false, { decision: "decline" }],
    ["a\r\n", "b\r\n", "c\n", true, amended("c\r\n")],
    [null, "b\n", "", false, { decision: "decline" }],
    [null, "b\n", "c\n", true, amended("c\n")],
    ["a\nb\n", null, "", true, { decision: "accept" }],
    ["a\nb\n", null, "a\n", true, amended("a\n")],
    [null, "", "", true, { decision: "accept" }],
    [null, "", "", false, { decision: "decline" }],
    ["a\r\n", "a\n", "a\n", true, { decision: "accept" }],
  ] as const;
  for (const [before, after, edited, accepted, reply] of cases) {
    const outcome = { file: { path: "/f", before, after }, edited, accepted };
    assert.deepEqual(
      settle([outcome], accepted ? "accept" : "decline"),
      reply,
      JSON.stringify(outcome),
    );
  }
});
