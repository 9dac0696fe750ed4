// What a link or a code span may lead to: a web page, a place in a file, or nothing. Pure.

import type { Place } from "../shared/state";

// `os.path` and `main.py` have one shape, so a bare name counts only with a known extension.
const EXTENSIONS =
  /\.(?:c|cc|cfg|cjs|cpp|cs|css|csv|ex|go|h|hpp|html|ini|java|js|json|jsx|kt|lock|lua|md|mjs|php|py|pyi|rb|rs|rst|scss|sh|sql|svelte|swift|toml|ts|tsx|txt|vue|xml|yaml|yml|zig)$/;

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

/** The file that a code span names, if it looks like a file's name. */
export function placeOfCode(code: string): Place | null {
  const place = split(code);
  const { path } = place;
  if (!/^[\p{L}\p{N}_./@+[\]-]+$/u.test(path) || /^\.\w+$/.test(path)) return null;
  const named = /\.[a-z]\w*$/i.test(path) && (path.includes("/") || place.line !== undefined);
  return named || EXTENSIONS.test(path) ? place : null;
}

/** Plain text in pieces, of which those such as `src/main.py:3` are places. */
export function placesIn(text: string): { text: string; place: Place | null }[] {
  return text.split(/((?<![^\s(])[^\s():]+:\d+(?:-\d+)?)/).map((piece, index) => {
    const place = index % 2 ? placeOfCode(piece) : null;
    const likely = place && (place.path.includes("/") || EXTENSIONS.test(place.path));
    return { text: piece, place: likely ? place : null };
  });
}

function split(target: string): Place {
  const [, path, line, endLine] =
    /^(.+?)(?::|#L)(\d+)(?:[:C]\d+)?(?:[-–]L?(\d+))?$/.exec(target) ?? [];
  if (!path) return { path: target };
  return { path, line: Number(line), ...(endLine ? { endLine: Number(endLine) } : {}) };
}
