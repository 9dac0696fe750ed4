// What a link or a code span may lead to: a web page, a place in a file, or nothing. Pure.
// `Node.js` and `main.js` have one shape, so only the host can say whether a place is real.

import type { Place } from "../shared/state";

const LONGEST_PATH = 260;
const LINES = String.raw`:\d+(?::\d+)?(?:-\d+)?`;
// A path in quotes, as a traceback gives it too, or a word with a line.
const IN_TEXT = new RegExp(
  String.raw`(?<![^\s(])(?:["'“‘]([^"'“”‘’\n]+)["'”’](?:(${LINES})|, line (\d+))?|[^\s():"'“‘]+${LINES})`,
  "g",
);

export function isWebLink(href: string): boolean {
  return /^(?:https?:\/\/|mailto:)/i.test(href);
}

/** The target of a Markdown link, if that is a file. */
export function placeOfLink(href: string): Place | null {
  let target: string;
  try {
    target = decodeURIComponent(href).replace(/^file:\/\/(?=\/)/, "");
  } catch {
    return null;
  }
  const place = split(target);
  return place.path && !/^(?:[a-z][\w+.-]*:|\/\/|#)/i.test(place.path) ? place : null;
}

/** The file that a code span names, if there is such a file. */
export function placeOfCode(code: string): Place | null {
  const place = split(code.replace(/^(["'])(.+)\1/, "$2"));
  const { path } = place;
  const plausible = /^[\p{L}\p{N}_./@+[\]() -]+$/u.test(path) && /\p{L}/u.test(path);
  return plausible && path.length <= LONGEST_PATH ? place : null;
}

/** Plain text in pieces, of which those such as `src/main.py:3` may be places. */
export function placesIn(text: string): { text: string; place: Place | null }[] {
  const pieces = [];
  let end = 0;
  for (const { 0: whole, 1: quoted, 2: lines, 3: line, index } of text.matchAll(IN_TEXT)) {
    const place = placeOfCode(quoted ? quoted + (lines ?? (line ? `:${line}` : "")) : whole);
    pieces.push({ text: text.slice(end, index), place: null }, { text: whole, place });
    end = index + whole.length;
  }
  return [...pieces, { text: text.slice(end), place: null }];
}

function split(target: string): Place {
  const [, path, line, endLine] =
    /^(.+?)(?::|#L)(\d+)(?:[:C]\d+)?(?:[-–]L?(\d+))?$/.exec(target) ?? [];
  if (!path) return { path: target };
  return { path, line: Number(line), ...(endLine ? { endLine: Number(endLine) } : {}) };
}
