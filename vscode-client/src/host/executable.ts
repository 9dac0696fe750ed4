// Finding the `treadle` executable. Only the user chooses it: never a workspace's settings or files.

import { access, constants, stat } from "node:fs/promises";
import { delimiter, isAbsolute, join, resolve } from "node:path";

import { isInside } from "../shared/words";

export interface Search {
  /** The `treadle.path` setting. */
  configured: string;
  path: string;
  home: string;
  workspaceFolders: readonly string[];
}

/** Throws an error that says where it looked. */
export async function findExecutable(search: Search): Promise<string> {
  const configured = search.configured.trim().replace(/^~(?=\/)/, () => search.home);
  if (configured) {
    if (!isAbsolute(configured)) {
      throw new Error(`The setting treadle.path must be an absolute path, and is ${configured}`);
    }
    if (await isExecutable(configured)) return configured;
    throw new Error(`The setting treadle.path names ${configured}, which is not an executable.`);
  }
  const onPath = search.path
    .split(delimiter)
    .filter((folder) => isAbsolute(folder))
    .filter((folder) => !search.workspaceFolders.some((root) => isInside(resolve(folder), root)));
  // pipx and uv install here, and a desktop session's PATH often lacks it.
  for (const folder of [...onPath, join(search.home, ".local", "bin")]) {
    if (await isExecutable(join(folder, "treadle"))) return join(folder, "treadle");
  }
  throw new Error("There is no treadle in ~/.local/bin, or on PATH outside the workspace.");
}

async function isExecutable(path: string): Promise<boolean> {
  try {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  } catch {
    return false;
  }
}
