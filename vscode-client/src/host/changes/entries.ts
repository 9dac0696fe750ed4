// The server's lists of changes, as one entry for each file. A rename is one entry. Pure.

import type * as wire from "../../shared/wire";
import type { ChangedFile } from "../../shared/state";
import { asEdited, hunksBetween } from "../review/hunks";

export interface Entry {
  path: string;
  movedFrom: string | null;
  /** Null for a file that is not text. For a rename, `before` is the old name's. */
  texts: { before: string | null; after: string | null } | null;
  /** That of `before`, if it is not UTF-8. */
  encoding: string | null;
  doubtful: boolean;
  undone: boolean;
}

export function entriesOf(listed: wire.TurnChangesResponse): Entry[] {
  const doubtful = new Set(listed.doubtful?.map(({ path }) => path));
  const undone = new Set(listed.undone);
  const sources = new Map(listed.moves?.map(({ source, target }) => [target, source]));
  const files = new Map([...listed.files, ...(listed.doubtful ?? [])].map((x) => [x.path, x]));
  const moved = new Set(sources.values());
  return [...files.values()]
    .filter(({ path }) => !moved.has(path))
    .map((file) => {
      const origin = files.get(sources.get(file.path) ?? file.path) ?? file;
      const isText = "before" in origin && "after" in file;
      return {
        path: file.path,
        movedFrom: origin === file ? null : origin.path,
        texts: isText ? { before: origin.before, after: file.after } : null,
        encoding: isText ? (origin.encoding ?? null) : null,
        doubtful: doubtful.has(file.path) || doubtful.has(origin.path),
        undone: undone.has(file.path) && undone.has(origin.path),
      };
    });
}

export function namesOf({ path, movedFrom }: Pick<Entry, "path" | "movedFrom">): string[] {
  return movedFrom ? [movedFrom, path] : [path];
}

/** Both sides as an editor holds them. An absent file is empty. */
export function editedSides({ texts }: Entry): [string, string] {
  return [asEdited(texts?.before ?? ""), asEdited(texts?.after ?? "")];
}

export function summarise(entry: Entry): ChangedFile {
  const { path, movedFrom, texts, doubtful, undone } = entry;
  const hunks = hunksBetween(...editedSides(entry));
  const total = (side: "added" | "removed") =>
    hunks.reduce((sum, hunk) => sum + hunk[side].length, 0);
  return {
    path,
    movedFrom,
    kind: texts?.before === null ? "add" : texts?.after === null ? "delete" : "update",
    lines: texts && { added: total("added"), removed: total("removed") },
    doubtful,
    undone,
    problem: null,
  };
}
