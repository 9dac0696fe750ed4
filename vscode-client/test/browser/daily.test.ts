// A day's work in one window. Each test begins a new thread; the scripted model follows the
// directives in each message, as `treadle app-server --scenario echo` does.

import { after, before, test } from "node:test";

import * as agents from "./daily/agents";
import * as chat from "./daily/chat";
import * as context from "./daily/context";
import * as drafts from "./daily/drafts";
import * as files from "./daily/files";
import * as goals from "./daily/goals";
import * as grants from "./daily/grants";
import * as handover from "./daily/handover";
import * as hooks from "./daily/hooks";
import * as intent from "./daily/intent";
import * as models from "./daily/models";
import * as reading from "./daily/reading";
import * as review from "./daily/review";
import * as rewinding from "./daily/rewinding";
import * as states from "./daily/states";
import * as threads from "./daily/threads";
import * as trust from "./daily/trust";
import { clearDesk, openShop } from "./daily/window";
import * as worktrees from "./daily/worktrees";
import { Editor } from "./editor";

const editor = new Editor();

before(() => editor.reporting(() => openShop(editor)));
after(() => editor.close());

for (const area of [
  review,
  files,
  rewinding,
  chat,
  context,
  threads,
  drafts,
  intent,
  states,
  reading,
  grants,
  trust,
  models,
  handover,
  agents,
  goals,
  hooks,
  worktrees,
]) {
  for (const [name, body] of Object.entries(area.tests)) {
    test(name, () => editor.reporting(() => clearDesk(editor).then(() => body(editor))));
  }
}
