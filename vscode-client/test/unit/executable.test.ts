import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { after, test } from "node:test";

import { findExecutable, type Search } from "../../src/host/executable";

const home = mkdtempSync(join(tmpdir(), "treadle-"));
after(() => rmSync(home, { recursive: true }));

function install(name: string, mode = 0o755): string {
  const folder = join(home, name);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "treadle"), "", { mode });
  return folder;
}

function find(search: Partial<Search>): Promise<string> {
  return findExecutable({
    configured: "",
    path: "",
    home,
    workspaceFolders: [join(home, "work")],
    ...search,
  });
}

test("PATH counts only outside the workspace, and only where it is absolute", async () => {
  const unfit = [install("work/bin"), relative(".", install("near")), install("plain", 0o644)];
  await assert.rejects(find({ path: unfit.join(":") }), /There is no treadle/);
  assert.equal(
    await find({ path: [...unfit, install("bin")].join(":") }),
    join(home, "bin/treadle"),
  );
});

test("the setting wins, and a wrong one is named instead of passed over", async () => {
  const path = install("bin");
  install("work/bin");
  assert.equal(
    await find({ path, configured: "~/work/bin/treadle" }),
    join(home, "work/bin/treadle"),
  );
  await assert.rejects(find({ path, configured: "bin/treadle" }), /must be an absolute path/);
  await assert.rejects(find({ path, configured: path }), /is not an executable/);
});
