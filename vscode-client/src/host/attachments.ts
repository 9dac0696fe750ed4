// Context that goes with a message. An attachment is one of the message's inputs, so a resumed
// thread shows the same chips. Editor context is text whose one text element carries its label.

import type { UserInput } from "../shared/wire";
import type { Chip, Place } from "../shared/state";
import { baseName, count, paragraphs } from "../shared/words";

export interface Message {
  text: string;
  attachments: UserInput[];
}

export interface Problem {
  path: string;
  line: number;
  severity: string;
  message: string;
}

const PROBLEMS_LISTED = 100;
const TOOLTIP_LENGTH = 600;

export function selection(place: Required<Place>, language: string, code: string): UserInput {
  const lines = place.endLine > place.line ? `${place.line}-${place.endLine}` : place.line;
  const longestRun = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  const block = `${fence}${language}\n${code.replace(/\r?\n$/, "")}\n${fence}`;
  const label = `${baseName(place.path)}:${lines}`;
  return labelled(label, `Selected in the editor: ${place.path}:${lines}\n${block}`);
}

export function activeFile(path: string): UserInput {
  return labelled(baseName(path), `Open in the editor: ${path}`);
}

export function problems(found: Problem[]): UserInput {
  const lines = found
    .slice(0, PROBLEMS_LISTED)
    .map(({ path, line, severity, message }) => `${path}:${line}: ${severity}: ${message}`);
  if (found.length > lines.length) lines.push(`and ${found.length - lines.length} more`);
  return labelled(count(found.length, "problem"), `Problems in the editor:\n${lines.join("\n")}`);
}

export function mention(path: string): UserInput {
  return { type: "mention", name: baseName(path), path };
}

export function toInputs({ text, attachments }: Message): UserInput[] {
  return text ? [{ type: "text", text, text_elements: [] }, ...attachments] : attachments;
}

export function fromInputs(inputs: UserInput[]): Message {
  const texts: string[] = [];
  const attachments: UserInput[] = [];
  for (const input of inputs) {
    if (input.type === "text" && labelOf(input) === null) texts.push(input.text);
    else attachments.push(input);
  }
  return { text: texts.join("\n"), attachments };
}

export function chipOf(input: UserInput): Chip {
  switch (input.type) {
    case "image":
      return { icon: "file-media", label: "Image", detail: "", ...thumbnail(input.url) };
    case "localImage":
      return fileChip("file-media", baseName(input.path), input.path);
    case "mention":
      return fileChip("file", input.name, input.path);
    case "skill":
      return fileChip("lightbulb", input.name, input.path);
    case "text":
      return textChip(labelOf(input) ?? "Text", input.text);
  }
}

function labelled(label: string, text: string): UserInput {
  const byteRange = { start: 0, end: Buffer.byteLength(text) };
  return { type: "text", text, text_elements: [{ byteRange, placeholder: label }] };
}

function labelOf(input: Extract<UserInput, { type: "text" }>): string | null {
  const element = input.text_elements?.[0];
  if (element?.byteRange.start !== 0) return null;
  const whole = element.byteRange.end >= Buffer.byteLength(input.text);
  return whole ? (element.placeholder ?? null) : null;
}

function thumbnail(url: string): { image?: string } {
  return url.startsWith("data:image/") ? { image: url } : {};
}

function fileChip(icon: string, label: string, path: string): Chip {
  return { icon, label, detail: path, place: { path } };
}

function textChip(label: string, text: string): Chip {
  const detail = text.slice(0, TOOLTIP_LENGTH);
  const [, path, line, endLine] =
    /^Selected in the editor: (.+):(\d+)(?:-(\d+))?\n/.exec(text) ?? [];
  if (path) {
    const place = { path, line: Number(line), endLine: Number(endLine ?? line) };
    return { icon: "selection", label, detail, place };
  }
  const [, open] = /^Open in the editor: (.+)$/.exec(text) ?? [];
  if (open) return fileChip("file", label, open);
  return { icon: text.startsWith("Problems") ? "warning" : "note", label, detail };
}

/** Several messages as one, with one copy of each chip. */
export function joined(messages: Message[]): Message {
  const [only] = messages;
  if (only && messages.length === 1) return only;
  const texts = messages.map((message) => message.text);
  const inputs = messages.flatMap((message) => message.attachments);
  const distinct = new Map(inputs.map((input) => [JSON.stringify(input), input]));
  return { text: paragraphs(texts), attachments: [...distinct.values()] };
}
