// Quick inputs that do more than VS Code's ready-made ones: a box that tries its answer, and a list
// whose entries can be acted on.

import * as vscode from "vscode";

import { messageOf, revealHidden, withoutLinks } from "../shared/words";
import type { App } from "./app";
import { pick } from "./pickers";

/** Text for a list, which would draw `$(name)` as an icon and has one line for it. */
export function literal(text: string): string {
  return revealHidden(text).replaceAll("\n", " ⏎ ").replaceAll("$(", "\\$(");
}

type Question = Pick<vscode.InputBox, "title" | "prompt"> &
  Partial<Pick<vscode.InputBox, "value" | "placeholder" | "password">>;

/** Asks until `attempt` takes the answer. What it throws is shown under the text, which stays. */
export function askUntilTaken<T>(
  question: Question,
  attempt: (text: string) => Promise<T>,
): Promise<T | undefined> {
  const box = Object.assign(vscode.window.createInputBox(), question, { ignoreFocusOut: true });
  return new Promise<T | undefined>((resolve) => {
    box.onDidHide(() => resolve(undefined));
    box.onDidChangeValue(() => (box.validationMessage = undefined));
    box.onDidAccept(async () => {
      if (box.busy) return;
      Object.assign(box, { busy: true, validationMessage: undefined });
      try {
        resolve(await attempt(box.value.trim()));
      } catch (error) {
        Object.assign(box, { busy: false, validationMessage: withoutLinks(messageOf(error)) });
      }
    });
    box.show();
  }).finally(() => box.dispose());
}

export interface Deed extends vscode.QuickInputButton {
  tooltip: string;
  run(): unknown;
  /** It leads elsewhere, so the list closes. */
  leaves: boolean;
}

export function deed(icon: string, tooltip: string, run: () => unknown, leaves = false): Deed {
  return { iconPath: new vscode.ThemeIcon(icon), tooltip, run, leaves };
}

export interface Entry extends vscode.QuickPickItem {
  buttons?: Deed[];
}

export function heading(label: string): Entry {
  return { label, kind: vscode.QuickPickItemKind.Separator };
}

export interface Listing {
  title: string;
  /** Shown when there are no entries. */
  empty: string;
  load(): Promise<Entry[]>;
  buttons?: Deed[];
  /** The notifications after which it is loaded again. */
  follows?: string[];
}

/** An entry's deeds are its buttons. Choosing the entry offers them by name, for the keyboard. */
export async function showListing(app: App, listing: Listing): Promise<void> {
  const list = vscode.window.createQuickPick<Entry>();
  const { title, buttons = [] } = listing;
  Object.assign(list, { title, buttons, matchOnDescription: true, keepScrollPosition: true });
  let latest = 0;
  const refresh = async () => {
    const ticket = ++latest;
    list.busy = true;
    try {
      const items = await listing.load();
      if (ticket === latest) list.items = items.length ? items : [{ label: listing.empty }];
    } finally {
      if (ticket === latest) list.busy = false;
    }
  };
  const perform = async (chosen: Deed) => {
    if (chosen.leaves) list.hide();
    await chosen.run();
    if (!chosen.leaves) await refresh();
  };
  const following = app.server.onNotification(({ method }) => {
    if (listing.follows?.includes(method)) void app.attempt(refresh);
  });
  // Its jobs and grants end with the server.
  const ending = app.server.onEnded(() => list.hide());
  list.onDidTriggerButton((button) => app.attempt(() => perform(button as Deed)));
  list.onDidTriggerItemButton(({ button }) => app.attempt(() => perform(button as Deed)));
  list.onDidAccept(() => app.attempt(() => offerDeeds(app, listing, list.selectedItems[0])));
  list.onDidHide(() => vscode.Disposable.from(list, following, ending).dispose() as unknown);
  list.show();
  await refresh().catch((error: unknown) => {
    list.hide();
    throw error;
  });
}

async function offerDeeds(app: App, listing: Listing, entry: Entry | undefined): Promise<void> {
  if (!entry?.buttons?.length) return;
  const choices = entry.buttons.map((value) => ({ label: value.tooltip, value }));
  const chosen = await pick(entry.label.replace(/^\$\(.*?\) /, ""), choices);
  await chosen?.run();
  if (chosen && !chosen.leaves) await showListing(app, listing);
}
