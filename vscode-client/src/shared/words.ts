// Turning values into the words that the user reads. All of it is pure.

import type { PermissionLevel, Place } from "./state";

const PATHS_NAMED = 8;

export const permissionWords: Record<
  PermissionLevel,
  { label: string; icon: string; detail: string }
> = {
  ask: {
    label: "Ask before edits",
    icon: "shield",
    detail: "Reads freely. You review each edit before it is written.",
  },
  careful: {
    label: "Ask before commands",
    icon: "shield",
    detail: "Asks before every command, and before edits.",
  },
  workspace: {
    label: "Edit workspace",
    icon: "edit",
    detail: "Edits and runs commands inside the workspace, and asks for anything more.",
  },
  full: {
    label: "Full access",
    icon: "unlock",
    detail: "No sandbox and no questions: it can do whatever you can.",
  },
};

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function isInside(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

/** As many of a folder's last names as tell it from the other workspace folders. */
export function folderName(folder: string, roots: readonly string[]): string {
  const names = folder.split("/");
  const tails = names.map((_, index) => names.slice(-1 - index).join("/"));
  const isShared = (tail: string) => roots.some((x) => x !== folder && x.endsWith(`/${tail}`));
  return tails.find((tail) => !isShared(tail)) ?? folder;
}

/** Relative to its workspace folder, which is named when there are several. */
export function shortPath(path: string, roots: readonly string[]): string {
  const root = roots.find((folder) => isInside(path, folder));
  if (root === undefined) return path;
  if (root === path) return folderName(root, roots);
  const relative = path.slice(root.length).replace(/^\//, "");
  return roots.length > 1 ? `${folderName(root, roots)}/${relative}` : relative;
}

/** The first few of these paths, and how many more there are. */
export function namesIn(paths: readonly string[], roots: readonly string[]): string {
  const names = paths.slice(0, PATHS_NAMED).map((path) => shortPath(path, roots));
  const more = paths.length - names.length;
  return names.join(", ") + (more ? ` and ${more} more` : "");
}

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  return seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
}

export function age(seconds: number, nowMs = Date.now()): string {
  const minutes = Math.floor((nowMs / 1000 - seconds) / 60);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)}h ago`;
  return `${Math.floor(minutes / (24 * 60))}d ago`;
}

/** Spells out the characters that could make a command look like another one. */
export function revealHidden(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`,
  );
}

/** VS Code makes links, `command:` ones too, of Markdown in notifications and input prompts. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

/** The file of settings that one of the server's messages blames, as in `/a/config.toml:3: …`. */
export function configPlace(message: string): Place | null {
  const blame = /(?:^|[.:] )(\/[^\n:]*\.(?:toml|rules|json))(?::(\d+))?: /m;
  const [, path, line] = blame.exec(message) ?? [];
  return path ? { path, ...(line ? { line: Number(line) } : {}) } : null;
}

export function placeName({ path, line }: Place): string {
  return line ? `${baseName(path)}:${line}` : baseName(path);
}

/** A small cost keeps enough digits not to read as nothing. */
export function dollars(amount: number): string {
  if (amount > 0 && amount < 0.001) return "<$0.001";
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 3 : 2)}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function paragraphs(texts: string[]): string {
  return texts.filter(Boolean).join("\n\n");
}
