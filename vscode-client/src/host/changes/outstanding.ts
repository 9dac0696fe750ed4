// What a thread has changed and the user has not accepted. The server keeps it, so it is the same
// after a reload and in every window.

import type { Chat } from "../chat";
import { readText } from "../fileText";
import { applyHunks, asEdited, asFileText, type Hunk } from "../review/hunks";
import { matchingHunks, standingText } from "../review/overlaps";
import type { Server } from "../server";
import { editedSides, entriesOf, type Entry, namesOf } from "./entries";

export interface ThreadListing {
  entries: Entry[];
  uncovered: string[];
}

export async function listThread(
  server: Server,
  { threadId }: Chat,
  includeAccepted = false,
): Promise<ThreadListing> {
  const listed = await server.request("treadle/thread/changes", { threadId, includeAccepted });
  const entries: Entry[] = [];
  for (const entry of entriesOf(listed)) entries.push(...(await standingPart(entry)));
  return { entries, uncovered: listed.skipped ?? [] };
}

/** Where the user has edited the agent's lines, the server lists even the hunks that they rejected. */
async function standingPart(entry: Entry): Promise<Entry[]> {
  const { before = null, after = null } = entry.texts ?? {};
  if (before === null || after === null) return [entry];
  const file = await readText(entry.path);
  if (!file || file.text === after) return [entry];
  const standing = standingText(...editedSides(entry), asEdited(file.text));
  if (standing === asEdited(before) && !entry.movedFrom) return [];
  return [{ ...entry, texts: { before, after: asFileText(standing, after) } }];
}

export async function acceptWhole(server: Server, chat: Chat, paths: string[]): Promise<void> {
  await chat.takeBack();
  await server.request("treadle/thread/accept", { threadId: chat.threadId, paths });
}

/** Accepts hunks that a review shows. The server's list may have moved on since that began. */
export async function acceptHunks(
  server: Server,
  chat: Chat,
  path: string,
  choice: { base: string; chosen: Hunk[]; exactly: boolean },
): Promise<void> {
  const entry = (await listThread(server, chat)).entries.find((each) => each.path === path);
  if (!entry?.texts) return;
  const [before, after] = editedSides(entry);
  const accepted = applyHunks(before, matchingHunks(choice, before, after));
  if (accepted === after) return acceptWhole(server, chat, namesOf(entry));
  if (accepted === before) return;
  await chat.takeBack();
  await server.request("treadle/thread/accept", {
    threadId: chat.threadId,
    paths: entry.movedFrom ? [entry.movedFrom] : [],
    files: [{ path, text: asFileText(accepted, entry.texts.before ?? entry.texts.after ?? "") }],
  });
}
