// Putting the agent's changes to a file into git's index, without the user's own in the same file.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, relative } from "node:path";
import { promisify } from "node:util";

import { decode, encode, encodingOf, readText } from "../fileText";
import { asEdited, asFileText, hunksBetween } from "../review/hunks";
import { stagedText } from "../review/overlaps";
import { editedSides, type Entry } from "./entries";

const MIXED = "its changes cannot be told from other edits to the same lines";

/** Throws the reason if the file cannot be staged, and then its entries in the index are as before. */
export async function stage(program: string, entry: Entry): Promise<void> {
  const target = await GitFile.find(program, entry.path);
  const source = entry.movedFrom ? await GitFile.find(program, entry.movedFrom) : target;
  if (await target.isIgnored()) throw new Error("git ignores it");
  if (!entry.texts) await target.stageWhole();
  else if (entry.texts.after === null) await target.remove();
  else await stageText(entry, target, target.mode ? target : source);
  if (source !== target) await source.remove();
}

/** Whether the next commit would make some of this change. */
export async function isStaged(program: string, entry: Entry): Promise<boolean> {
  const diff = await (await GitFile.find(program, entry.path)).stagedDiff();
  const lines = hunksBetween(...editedSides(entry)).flatMap(({ added, removed }) => [
    ...added.map((line) => `+${line.trimEnd()}`),
    ...removed.map((line) => `-${line.trimEnd()}`),
  ]);
  if (lines.length === 0) return diff !== "";
  const staged = new Set(diff.split("\n").map((line) => line.trimEnd()));
  // A blank line may be anyone's.
  return lines.some((line) => line.length > 1 && staged.has(line));
}

/** `staged` is the name under which the index has the file so far. */
async function stageText(entry: Entry, target: GitFile, staged: GitFile): Promise<void> {
  const [before, after] = editedSides(entry);
  if (!staged.mode && entry.texts?.before !== null) {
    throw new Error("it was there before, and is not in git");
  }
  const file = await readText(entry.path);
  const index = staged.mode ? decode(await staged.read()) : { text: "", encoding: "utf-8" };
  if (!file) throw new Error("it has since been removed or replaced");
  if (!index) throw new Error(MIXED);
  const [now, indexed] = [asEdited(file.text), asEdited(index.text)];
  const text = indexed === now ? now : stagedText(indexed, before, after, after === now);
  if (text === null) throw new Error(MIXED);
  if (text === now) return target.stageWhole();
  const like = staged.mode ? index : file;
  const bytes = encode({
    text: asFileText(text, like.text),
    encoding: encodingOf(like, file.encoding === "utf-8-sig" ? null : file.encoding),
  });
  await target.stage(bytes, staged.mode ?? "100644");
}

/** A path in a repository, which need not exist. */
class GitFile {
  /** Its mode in the index, or null if it is not there. */
  mode: string | null = null;

  private constructor(
    private readonly program: string,
    private readonly top: string,
    private readonly name: string,
  ) {}

  static async find(program: string, path: string): Promise<GitFile> {
    let folder = dirname(path);
    while (!existsSync(folder)) folder = dirname(folder);
    const place = await git(program, folder, ["rev-parse", "--show-toplevel", "--show-prefix"]);
    const [top = "", prefix = ""] = place.toString().split("\n");
    const file = new GitFile(program, top, prefix + relative(folder, path));
    const listed = await file.git(["--literal-pathspecs", "ls-files", "--stage", "--", file.name]);
    const [, mode = null, stage = "0"] = /^(\d+) \w+ (\d)/.exec(listed.toString()) ?? [];
    if (stage !== "0") throw new Error("it has a merge conflict");
    file.mode = mode;
    return file;
  }

  isIgnored(): Promise<boolean> {
    return this.git(["check-ignore", "--quiet", "--", `./${this.name}`]).then(
      () => true,
      () => false,
    );
  }

  /** What the index has, as it would be checked out. */
  read(): Promise<Buffer> {
    return this.git(["cat-file", "--filters", `:0:${this.name}`]);
  }

  async stagedDiff(): Promise<string> {
    const diff = ["diff", "--cached", "--no-color", "--no-ext-diff", "--no-textconv"];
    return (await this.git(["--literal-pathspecs", ...diff, "--", this.name])).toString();
  }

  async stage(bytes: Buffer, mode: string): Promise<void> {
    const id = await this.git(["hash-object", "-w", "--stdin", `--path=${this.name}`], bytes);
    await this.git(["update-index", "--add", "--cacheinfo", mode, id.toString().trim(), this.name]);
  }

  async stageWhole(): Promise<void> {
    await this.git(["update-index", "--add", "--remove", "--", this.name]);
  }

  async remove(): Promise<void> {
    await this.git(["update-index", "--force-remove", "--", this.name]);
  }

  private git(args: string[], input?: Buffer): Promise<Buffer> {
    return git(this.program, this.top, args, input);
  }
}

async function git(program: string, cwd: string, args: string[], input?: Buffer): Promise<Buffer> {
  const options = { cwd, encoding: "buffer", maxBuffer: Infinity } as const;
  const running = promisify(execFile)(program, args, options);
  // If git ends without reading this, its own message says why.
  running.child.stdin?.on("error", () => undefined).end(input);
  try {
    return (await running).stdout;
  } catch (error) {
    const said = (error as { stderr?: Buffer }).stderr?.toString().split("\n", 1)[0];
    throw said ? new Error(said.replace(/^(fatal|error): /, "")) : error;
  }
}
