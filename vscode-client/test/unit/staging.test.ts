import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { stage } from "../../src/host/changes/staging";
import { decode, encode } from "../../src/host/fileText";
import { hunksBetween } from "../../src/host/review/hunks";
import { matchingHunks, stagedText, standingText } from "../../src/host/review/overlaps";

/** Each letter is a line. */
function lines(letters: string): string {
  return letters.replace(/./g, "$&\n");
}

test("only the agent's lines are staged, or nothing if they cannot be told apart", () => {
  // The index, the file without and with the agent's changes, and what is staged.
  const cases: Record<string, [string, string, string, string | null]> = {
    "the user's edit in the next line": ["abc", "aUc", "aUC", "abC"],
    "the user's deletion in the next line": ["abc", "ac", "aC", "abC"],
    "the user's new line before the agent's": ["ab", "aUb", "aUXb", "aXb"],
    "what the user has staged elsewhere": ["Sbc", "abc", "abC", "SbC"],
    "a change that is already staged": ["aXbc", "abU", "aXbU", "aXbc"],
    "a staged change that the agent changed again": ["aXc", "abc", "aYc", "aYc"],
    "a staged insertion that the agent went on from": ["aXbc", "abc", "aXBc", "aXBc"],
    "a change within the user's new lines": ["ab", "aUVWb", "aUXWb", null],
  };
  for (const [name, [index, before, after, staged]] of Object.entries(cases)) {
    const result = stagedText(lines(index), lines(before), lines(after), true);
    assert.equal(result, staged && lines(staged), name);
  }
  assert.equal(stagedText(lines("aUc"), lines("abc"), lines("aXc"), false), null);
  assert.equal(stagedText("a", "a\n", "a\nX\n", true), null);
});

test("hunks are found again after the user's edits have moved or removed them", () => {
  assert.equal(standingText(lines("abcde"), lines("AbcdE"), lines("Ubcde")), lines("Abcde"));
  const chosen = hunksBetween(lines("UUabcd"), lines("UUAbcd"));
  const choice = { base: lines("UUabcd"), chosen, exactly: true };
  const found = (after: string) => matchingHunks(choice, lines("abcd"), lines(after));
  assert.deepEqual(found("AbCd"), hunksBetween(lines("abcd"), lines("Abcd")));
  assert.deepEqual(found("ABcd"), []);
});

test("every byte survives being read as text and written back", () => {
  const high = Array.from({ length: 128 }, (_, index) => 128 + index);
  const samples = [...high.map((byte) => Buffer.from([97, byte])), Buffer.from("\uFEFFé")];
  for (const bytes of [...samples, Buffer.from(high)]) {
    assert.deepEqual(encode(decode(bytes) ?? assert.fail()), bytes);
  }
  assert.equal(decode(Buffer.from([0x80, 0x9f]))?.text, "€Ÿ");
  assert.equal(encode({ text: "é甲", encoding: "windows-1252" }).toString(), "é甲");
});

test("git's index gets renames, deletions, line ends and encodings right", async (context) => {
  const top = mkdtempSync(join(tmpdir(), "staging-"));
  context.after(() => rmSync(top, { recursive: true }));
  const git = (...args: string[]) =>
    execFileSync("git", args, { cwd: top, encoding: "latin1", stdio: "pipe" });
  const write = (name: string, text: string) => writeFileSync(join(top, name), text, "latin1");
  const change = (name: string, before: string | null, after: string | null, from?: string) =>
    stage("git", {
      path: join(top, name),
      movedFrom: from ? join(top, from) : null,
      texts: { before, after },
      encoding: null,
      doubtful: false,
      undone: false,
    });
  git("init");
  mkdirSync(join(top, "sub"));
  write(".gitattributes", "*.crlf text eol=crlf\n");
  for (const name of ["sub/[a].crlf", "sub/old", "gone"]) write(name, "é\nb\nc\n");
  git("add", ".");
  for (const name of ["sub/old", "gone"]) rmSync(join(top, name));
  write("sub/[a].crlf", "é\r\nmine\r\nC\r\n");
  for (const name of ["new", "untracked"]) write(name, "é\nmine\nC\n");

  await change("sub/[a].crlf", "é\r\nmine\r\nc\r\n", "é\r\nmine\r\nC\r\n");
  await change("new", "é\nmine\nc\n", "é\nmine\nC\n", "sub/old");
  await change("gone", "é\nb\nc\n", null);
  await assert.rejects(change("untracked", "é\nmine\nc\n", "é\nmine\nC\n"), /is not in git/);
  assert.equal(git("ls-files"), ".gitattributes\nnew\nsub/[a].crlf\n");
  for (const name of ["new", "sub/[a].crlf"]) {
    assert.equal(git("cat-file", "blob", `:${name}`), "é\nb\nC\n");
  }
});
