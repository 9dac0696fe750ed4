// A file's bytes as the text that the server makes of them, and back: UTF-8, else Windows-1252.

import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";

export interface FileText {
  /** With the file's own line ends, and without a byte order mark. */
  text: string;
  /** `utf-8-sig` has a byte order mark. */
  encoding: string;
}

// Where Windows-1252 differs from Latin-1: the bytes from 0x80 to 0x9f. Node can only encode the
// latter, which the server too uses for a file with one of the five bytes that the former lacks.
const WINDOWS = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

/** Null for bytes that are not text. */
export function decode(bytes: Buffer): FileText | null {
  if (bytes.includes(0)) return null;
  if (isUtf8(bytes)) {
    const text = bytes.toString();
    const marked = text.startsWith("\uFEFF");
    return marked ? { text: text.slice(1), encoding: "utf-8-sig" } : { text, encoding: "utf-8" };
  }
  const latin = bytes.toString("latin1");
  if (/[\x81\x8d\x8f\x90\x9d]/.test(latin)) return { text: latin, encoding: "latin-1" };
  const text = latin.replace(/[\x80-\x9f]/g, (byte) => WINDOWS.charAt(byte.charCodeAt(0) - 0x80));
  return { text, encoding: "windows-1252" };
}

/** A text that its encoding cannot hold becomes UTF-8, so that no character is lost. */
export function encode({ text, encoding }: FileText): Buffer {
  if (isUnicode(encoding)) return Buffer.from(encoding === "utf-8" ? text : `\uFEFF${text}`);
  const latin = text.replace(/[\u0100-\uffff]/g, (character) =>
    WINDOWS.includes(character)
      ? String.fromCharCode(0x80 + WINDOWS.indexOf(character))
      : character,
  );
  return /[\u0100-\uffff]/.test(latin) ? Buffer.from(text) : Buffer.from(latin, "latin1");
}

export function isUnicode(encoding: string): boolean {
  return encoding.startsWith("utf-8");
}

/** Plain ASCII fits any encoding, so it is taken to be in the one that the file had `earlier`. */
export function encodingOf({ text, encoding }: FileText, earlier: string | null): string {
  return earlier && encoding === "utf-8" && asciiOf(text) === text ? earlier : encoding;
}

/** What is the same in a text whichever of the usual encodings it was read in. */
export function asciiOf(text: string): string {
  return text.replace(/\P{ASCII}+/gu, "");
}

/** Null for a file that is absent, unreadable or not text. */
export function readText(path: string): Promise<FileText | null> {
  return readFile(path).then(decode, () => null);
}
