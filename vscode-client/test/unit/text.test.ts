import assert from "node:assert/strict";
import { test } from "node:test";

import * as attachments from "../../src/host/attachments";
import { scriptOf, terminalText } from "../../src/host/present";
import { parseSlash } from "../../src/shared/commands";
import { configPlace, shortPath } from "../../src/shared/words";
import { isWebLink, placeOfCode, placeOfLink, placesIn } from "../../src/view/links";

function check<T>(convert: (input: string) => T, cases: [string, T][]): void {
  assert.deepEqual(
    cases.map(([input]) => [input, convert(input)]),
    cases,
  );
}

test("a command is shown as exactly what runs", () => {
  check(scriptOf, [
    ["/bin/bash -lc 'ls -l'", "ls -l"],
    ["/usr/bin/zsh -c pwd", "pwd"],
    [`/bin/bash -c 'echo '"'"'hi'"'"''`, "echo 'hi'"],
    ["./bin/bash -c 'ls'", "./bin/bash -c 'ls'"],
    ["/bin/bash -c 'ls' 'more'", "/bin/bash -c 'ls' 'more'"],
    ["/bin/sh -c 'ls \u202e\r\n\tx'", "ls \\u{202e}\\u{d}\n\tx"],
  ]);
});

test("output reads as a terminal would leave it", () => {
  check(terminalText, [
    ["\x1b[31mred\x1b[0m\n", "red"],
    ["10%\r50%\r100%\r\ndone\r\n", "100%\ndone"],
  ]);
});

test("a link leads to the web, to a file, or nowhere", () => {
  check<unknown>(
    (href) => isWebLink(href) || placeOfLink(href),
    [
      ["https://example.com/a", true],
      ["src/a%20b.py#L3-L5", { path: "src/a b.py", line: 3, endLine: 5 }],
      ["file:///w/a.py:7:2", { path: "/w/a.py", line: 7 }],
      ["a.py:7", { path: "a.py", line: 7 }],
      ["command:workbench.action.quit", null],
      ["COMMAND:a:1", null],
      ["%63ommand:a", null],
      ["javascript:alert(1)", null],
      ["vscode://a.b/c", null],
      ["file://host/share", null],
      ["//host/a", null],
      ["#heading", null],
      ["%", null],
      ["", null],
    ],
  );
});

test("a code span may name a file", () => {
  check(placeOfCode, [
    ["main.py", { path: "main.py" }],
    ["src/app.gleam:3-9", { path: "src/app.gleam", line: 3, endLine: 9 }],
    ["Makefile:12", { path: "Makefile", line: 12 }],
    ['"my docs/a.md":2', { path: "my docs/a.md", line: 2 }],
    ["x = 1", null],
    ["127.0.0.1:80", null],
  ]);
});

test("folders with one name are told apart", () => {
  const roots = ["/w/shop/app", "/w/admin/app", "/w/lib"];
  check(
    (path) => shortPath(path, roots),
    [
      ["/w/shop/app/a.py", "shop/app/a.py"],
      ["/w/admin/app", "admin/app"],
      ["/w/lib/a.py", "lib/a.py"],
    ],
  );
});

test("plain text may name a file with its line, or in quotes", () => {
  const text = `At 10:30 it's /w/a.py:3-4, (b.ts:7), c.py, 'd e.md' and File "f.py", line 9, in g.`;
  const pieces = placesIn(text);
  assert.equal(pieces.map((piece) => piece.text).join(""), text);
  assert.deepEqual(
    pieces.flatMap((piece) => piece.place ?? []),
    [
      { path: "/w/a.py", line: 3, endLine: 4 },
      { path: "b.ts", line: 7 },
      { path: "d e.md" },
      { path: "f.py", line: 9 },
    ],
  );
});

test("only a known command, with an argument only where it takes one, is a slash command", () => {
  check(parseSlash, [
    ["/compact ", { command: "compact", argument: "" }],
    ["/plan two\nlines", { command: "plan", argument: "two\nlines" }],
    ["/etc/hosts is wrong", null],
    ["/model qwen/qwen3:8b", { command: "pickModel", argument: "qwen/qwen3:8b" }],
    ["/model is the folder to fix", null],
    ["/new is the route to fix", null],
  ]);
});

test("a message about a file of settings gives the place", () => {
  check(configPlace, [
    ["/My Home/config.toml:3: invalid TOML", { path: "/My Home/config.toml", line: 3 }],
    ["Not sent. /h/a.rules:12: expected a rule", { path: "/h/a.rules", line: 12 }],
    ["Fix it.\n/h/config.toml: cannot be read", { path: "/h/config.toml" }],
    ["No answer from https://example.com/a.json: 404", null],
  ]);
});

test("a path names its folder only when there are several", () => {
  assert.equal(shortPath("/w/app/a.py", ["/w/app"]), "a.py");
  assert.equal(shortPath("/w/app2/a.py", ["/w/app", "/w/app2"]), "app2/a.py");
  assert.equal(shortPath("/w/app2/a.py", ["/w/app"]), "/w/app2/a.py");
});

test("a message's text and chips come back from its inputs", () => {
  const place = { path: "/w/é.md", line: 2, endLine: 3 };
  const selected = attachments.selection(place, "markdown", "```\né\n");
  const message = { text: "Why?", attachments: [selected, attachments.mention("/w/a.py")] };
  assert.deepEqual(attachments.fromInputs(attachments.toInputs(message)), message);
  assert.deepEqual(attachments.chipOf(selected), {
    icon: "selection",
    label: "é.md:2-3",
    detail: "Selected in the editor: /w/é.md:2-3\n````markdown\n```\né\n````",
    place,
  });
});
