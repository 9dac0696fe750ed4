// Renames, files that are not UTF-8, conflicts, and lists that say what the files hold.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

import { type Editor, eventually } from "../editor";
import { diffIs, holds, hunksLeft, text, twoHunks, typeUnsaved } from "./lines";
import { reloadWindow } from "./window";

function holdsLatin(editor: Editor, file: string, expected: string): Promise<void> {
  return eventually(() =>
    assert.equal(readFileSync(editor.path(`shop/${file}`), "latin1"), expected),
  );
}

export const tests: Record<string, (editor: Editor) => Promise<void>> = {
  async "unsaved text, a command's change and a patch are merged and saved"(editor) {
    for (const five of ["FIVE", "longer"]) {
      const file = `${five}.txt`;
      editor.write(`shop/${file}`, text());
      await typeUnsaved(editor, file);
      await editor.newThread();
      await editor.send(`run: sed -i s/five/${five}/ ${file}\n${twoHunks(file)}`);
      await editor.sees("1 file changed", ".changes");
      await holds(editor, file, text({ one: "typed one", two: "TWO", five, nine: "NINE" }));
      await editor.page.locator(".tab.dirty").waitFor({ state: "detached" });
      await editor.button("Undo").click();
      await holds(editor, file, text({ one: "typed one" }));
    }
  },

  async "a command's change under unsaved text is listed, and a patch that collides is refused"(
    editor,
  ) {
    editor.write("shop/collide.txt", text());
    await typeUnsaved(editor, "collide.txt");
    await editor.send(`run: sed -i s/one/ONE/ collide.txt\n${twoHunks("collide.txt")}`);
    await editor.sees("changed on disk in the same place");
    await editor.sees("1 file changed", ".changes");
    assert.equal(editor.read("shop/collide.txt"), text({ one: "ONE" }));
    await editor.page.locator(".view-line", { hasText: /typed\sone/ }).waitFor();
    await editor.command("View: Revert and Close Editor");
  },

  async "a rename is one row, whose edits are reviewed before and after they are written"(editor) {
    editor.write("shop/before.txt", text());
    await editor.setPermissions("Ask before edits");
    await editor.send(twoHunks("before.txt\n*** Move to: between.txt"));
    await editor.button("Review").click();
    await diffIs(editor, "before.txt → between.txt (proposed)");
    await hunksLeft(editor, 2);
    await editor.photograph("rename-proposed");
    await editor.lens("Accept").first().click();
    await hunksLeft(editor, 1);
    await editor.lens("Reject").click();
    await holds(editor, "between.txt", text({ two: "TWO" }));
    await editor.rests();
    await editor.setPermissions("Edit workspace");

    await editor.newThread();
    await editor.send("run: mv between.txt after.txt; sed -i 's/six/6/; s/ten/10/' after.txt");
    await editor.sees(/1 file changed.*after.txt.*\+2.*Renamed from between.txt/s, ".changes");
    await editor.button("Review").click();
    await diffIs(editor, "between.txt → after.txt (changes)");
    await editor.photograph("rename");
    await hunksLeft(editor, 2);
    await editor.lens("Reject").first().click();
    await hunksLeft(editor, 1);
    await editor.lens("Accept").click();
    await editor.sees("1 file accepted", ".thread-changes");
    assert.equal(editor.read("shop/after.txt"), text({ two: "TWO", ten: "10" }));
    assert.ok(!existsSync(editor.path("shop/between.txt")));
  },

  async "each file of a patch opens as itself, and Latin-1 stays Latin-1"(editor) {
    const accents = { five: "café \x80" };
    writeFileSync(editor.path("shop/accents.txt"), text(accents), "latin1");
    editor.write("shop/blob.bin", "\0\x01");
    const named = (name: string) => editor.chat.locator(".prompt").getByRole("button", { name });
    await editor.setPermissions("Ask before edits");
    await editor.send(
      twoHunks("accents.txt").replace("*** End", "*** Delete File: blob.bin\n*** End"),
    );
    await named("blob.bin").click();
    await editor.page.locator('.tab.active[data-resource-name="blob.bin"]').waitFor();
    await named("accents.txt").click();
    await hunksLeft(editor, 2);
    await editor.button("Accept").click();
    await editor.sees("2 files changed", ".changes");
    await editor.setPermissions("Edit workspace");
    await editor.button("Review").click();
    await diffIs(editor, "accents.txt (changes)");
    await hunksLeft(editor, 2);
    await editor.lens("Reject").first().click();
    await holdsLatin(editor, "accents.txt", text({ ...accents, nine: "NINE" }));
    await hunksLeft(editor, 1);
    await editor.lens("Accept").click();
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });

    // With its only such letters gone, the file no longer shows what its encoding was.
    await editor.newThread();
    await editor.send("run: sed -i 5d accents.txt");
    await editor.button("Review").click();
    await hunksLeft(editor, 1);
    await editor.page.getByRole("button", { name: "Reject All in File" }).click();
    await holdsLatin(editor, "accents.txt", text({ ...accents, nine: "NINE" }));
    await editor.sees("1 file restored", ".changes");
  },

  async "one conflict at the end of a review keeps the decisions in the other files"(editor) {
    for (const name of ["clash.txt", "fine.txt"]) editor.write(`shop/${name}`, text());
    await editor.setPermissions("Ask before edits");
    await editor.send(
      twoHunks("clash.txt").replace(/\*\*\* End Patch/, twoHunks("fine.txt").replace(/.*\n/, "")),
    );
    await editor.button("Review").click();
    await editor.page.getByRole("button", { name: "Accept All in File" }).click();
    await diffIs(editor, "fine.txt (proposed, 2 of 2)");
    await hunksLeft(editor, 2);
    await editor.lens("Reject").first().click();
    await hunksLeft(editor, 1);
    editor.write("shop/clash.txt", text({ two: "mine" }));
    await editor.lens("Accept").click();
    await holds(editor, "fine.txt", text({ nine: "NINE" }));
    await editor.sees("clash.txt", ".notice");
    assert.equal(editor.read("shop/clash.txt"), text({ two: "mine" }));
    await editor.rests();
    await editor.setPermissions("Edit workspace");
  },

  async "a turn's list follows the files, also a binary one's through a reload"(editor) {
    editor.write("shop/picture.bin", "\0old");
    editor.write("shop/followed.txt", "old\n");
    await editor.send(
      "run: echo new >> picture.bin; echo new > followed.txt; truncate -s 9M large.bin",
    );
    await editor.sees(/2 files changed.*not covered by Undo: large.bin/s, ".changes");
    await editor.button("Undo picture.bin").click();
    await editor.sees("1 of 2 restored", ".changes");
    await reloadWindow(editor);
    await editor.button("Redo picture.bin").waitFor();
    editor.write("shop/followed.txt", "old\n");
    await editor.sees("2 files restored", ".changes");
    await editor.chat.locator(".thread-changes").waitFor({ state: "detached" });
  },
};
