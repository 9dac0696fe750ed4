// A workspace of two folders with one name. It has a browser of its own, since one that goes on from
// another workspace to a new workspace file is sometimes left with no folders at all.

import { after, before, test } from "node:test";

import { Editor, required } from "./editor";

const editor = new Editor();

before(async () => {
  for (const side of ["client", "server"]) editor.write(`${side}/app/main.txt`, "old\n");
  const folders = [{ path: "client/app" }, { path: "server/app" }];
  editor.write("twins.code-workspace", JSON.stringify({ folders }));
  const settings = {
    "treadle.path": required("TREADLE_TEST_EXECUTABLE"),
    "treadle.arguments": ["--scenario", "echo"],
  };
  await editor.launch(settings, "--disable-workspace-trust");
  await editor.open("workspace", "twins.code-workspace");
  await editor.toggleChat();
});

after(() => editor.close());

test("two workspace folders of one name are told apart", () =>
  editor.reporting(async () => {
    await editor.button("Folder: client/app").waitFor();
    await editor.sees("Trust client/app?", ".notice");
    await editor.send("run: echo new | tee main.txt ../../server/app/main.txt");
    await editor.sees(/main.txt\s*client\/app.*main.txt\s*server\/app/s, ".changes");
    await editor.photograph("twin-folders");
  }));
