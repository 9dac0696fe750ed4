// Bundles the extension host's code and the view's into dist/, with the licences of what they hold.

import { copyFile, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const shared = { bundle: true, minify: true, metafile: true, outdir: "dist", logLevel: "warning" };

await rm("dist", { recursive: true, force: true });
const results = await Promise.all([
  build({
    ...shared,
    entryPoints: { extension: "src/host/extension.ts" },
    platform: "node",
    target: "node20",
    external: ["vscode"],
  }),
  build({
    ...shared,
    entryPoints: { view: "src/view/main.tsx" },
    target: "chrome132",
    loader: { ".ttf": "file" },
  }),
]);

const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
const packages = inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
let notices = "";
for (const folder of [...new Set(packages)].sort()) {
  for (const name of (await readdir(folder)).filter((file) => /^licen[cs]e/i.test(file))) {
    const text = await readFile(`${folder}/${name}`, "utf8");
    notices += `${folder.split("node_modules/").at(-1)}\n\n${text}\n\n`;
  }
}
await writeFile("dist/THIRD-PARTY-NOTICES.txt", notices);
await copyFile("../LICENSE", "dist/LICENSE.txt");
