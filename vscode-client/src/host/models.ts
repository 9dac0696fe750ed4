// Choosing a thread's model, among those of every provider that is set up, and its effort.

import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import type { App } from "./app";
import type { Chat } from "./chat";
import { heading, literal } from "./inputs";
import { askText, pick } from "./pickers";

interface Offer {
  provider: wire.ProviderInfo;
  model: wire.Model;
}

type Row = vscode.QuickPickItem & { value?: Offer | "other" | "setUp" };

const OTHER: Row = { label: "$(edit) Another model…", alwaysShow: true, value: "other" };
const SET_UP: Row[] = [
  heading(""),
  { label: "$(plug) Set up a provider…", alwaysShow: true, value: "setUp" },
];

/** `name` is a model's, or `PROVIDER/MODEL`. The list opens unless that settles it. */
export async function pickModel(app: App, name: string): Promise<void> {
  const { chat } = app;
  if (name && (await chat.holdingMessages(() => useNamed(app, chat, name)))) return;
  const choice = await pickAmong(await offersByProvider(app, chat), chat, name);
  if (choice === "setUp") {
    await vscode.commands.executeCommand("treadle.setUpModel");
  } else if (choice === "other") {
    const model = await askText(`The model's name at ${chat.settings.provider}`);
    if (model) await chat.holdingMessages(() => useModel(app, chat, chat.settings.provider, model));
  } else if (choice) {
    await chat.holdingMessages(() => useOffer(app, chat, choice));
  }
}

export async function pickEffort(app: App, name: string): Promise<void> {
  const { chat } = app;
  if (name) return chat.holdingMessages(() => useEffort(app, chat, name.toLowerCase()));
  const choices = (await effortsOf(app, chat)).map(({ reasoningEffort: value, description }) => ({
    label: value,
    description: value === chat.settings.effort ? "current" : description,
    value,
  }));
  const effort = await pick("Reasoning effort", choices);
  if (effort) await chat.holdingMessages(() => useEffort(app, chat, effort));
}

export async function listProviders({ server }: App): Promise<wire.ProviderInfo[]> {
  return (await server.request("treadle/provider/list", {})).data;
}

export async function listModels({ server }: App, modelProvider: string): Promise<wire.Model[]> {
  return (await server.request("model/list", { modelProvider })).data;
}

/** The thread's own provider comes first. The starter model is offered only where it is in use. */
async function offersByProvider(app: App, chat: Chat): Promise<Promise<Offer[]>[]> {
  await chat.takeBack();
  const providers = await listProviders(app);
  const own = providers.filter(({ id }) => id === chat.settings.provider);
  const ready = providers.filter((x) => x.state === "ready" && (x.baseUrl ?? x.isDefault));
  return [...new Set([...own, ...ready])].map(async (provider) => {
    const models = await listModels(app, provider.id).catch(() => []);
    return models.map((model) => ({ provider, model }));
  });
}

/** Each provider's models are shown as they come, so one that is slow keeps no others waiting. */
function pickAmong(pending: Promise<Offer[]>[], chat: Chat, filter: string) {
  const list = vscode.window.createQuickPick<Row>();
  const look = { title: "Model", matchOnDescription: true, keepScrollPosition: true };
  Object.assign(list, look, { value: filter, items: SET_UP, busy: true });
  const groups: Row[][] = pending.map(() => []);
  const filling = pending.map(async (offers, index) => {
    // The first is the thread's own provider. Its rows come together, so none moves under the mouse.
    groups[index] = [...rowsOf(await offers, chat), ...(index === 0 ? [OTHER] : [])];
    const active = list.activeItems.filter((row) => groups.flat().includes(row));
    list.items = [...groups.flat(), ...SET_UP];
    if (active.length) list.activeItems = active;
  });
  void Promise.all(filling).then(() => (list.busy = false));
  return new Promise<Row["value"]>((resolve) => {
    list.onDidAccept(() => resolve(list.selectedItems[0]?.value));
    list.onDidHide(() => resolve(undefined));
    list.show();
  }).finally(() => list.dispose());
}

function rowsOf(offers: Offer[], { settings }: Chat): Row[] {
  return offers.map((value) => {
    const { provider, model } = value;
    const isCurrent = provider.id === settings.provider && model.model === settings.model;
    const facts = [provider.name, model.displayName !== model.model && model.model];
    const description = literal([...facts, isCurrent && "current"].filter(Boolean).join(" · "));
    return { label: literal(model.displayName), description, value };
  });
}

/** False if the name may mean several models, or is only part of one. */
async function useNamed(app: App, chat: Chat, name: string): Promise<boolean> {
  const wanted = name.toLowerCase();
  const namesOf = ({ provider, model }: Offer) =>
    [model.model, model.displayName, `${provider.id}/${model.model}`].map((x) => x.toLowerCase());
  const isNamed = (offer: Offer) => namesOf(offer).includes(wanted);
  const pending = await offersByProvider(app, chat);
  const first = (await pending[0]) ?? [];
  const offers = first.some(isNamed) ? first : (await Promise.all(pending)).flat();
  const [only, ...others] = offers.filter(isNamed);
  if (only && others.length === 0) {
    await useOffer(app, chat, only);
  } else if (offers.flatMap(namesOf).some((each) => each.includes(wanted))) {
    return false;
  } else {
    // It may be a slip of the hand, so it does not become the default.
    await chat.configure({ model: name });
    chat.note(
      "info",
      `No provider lists ${name}. This thread asks ${chat.settings.provider} for it.`,
    );
  }
  return true;
}

async function useOffer(app: App, chat: Chat, { provider, model }: Offer): Promise<void> {
  const { effort } = chat.settings;
  const efforts = model.supportedReasoningEfforts.map((option) => option.reasoningEffort);
  await useModel(app, chat, provider.id, model.model);
  if (effort && efforts.length > 0 && !efforts.includes(effort)) {
    await useEffort(app, chat, model.defaultReasoningEffort);
  }
}

/** For this thread, and as the default of new ones. */
async function useModel(app: App, chat: Chat, id: string, model: string): Promise<void> {
  await chat.move(id, model);
  // A default provider that the command line names must not be written into the config.
  if (await isDefault(app, id)) await writeConfig(app, "model", model);
  else await app.server.request("treadle/provider/save", { id, makeDefault: true, model });
  await app.server.checkAccount();
}

/** For this thread, and as the default of new ones unless they use another provider. */
async function useEffort(app: App, chat: Chat, effort: string): Promise<void> {
  const efforts = (await effortsOf(app, chat)).map((option) => option.reasoningEffort);
  if (!efforts.includes(effort)) {
    throw new Error(
      `${chat.settings.model} has no effort "${effort}". It has ${efforts.join(", ")}.`,
    );
  }
  await chat.configure({ effort });
  if (await isDefault(app, chat.settings.provider)) {
    await writeConfig(app, "model_reasoning_effort", effort);
  }
}

async function effortsOf(app: App, chat: Chat): Promise<wire.ReasoningEffortOption[]> {
  await chat.takeBack();
  const { provider, model: name } = chat.settings;
  const model = (await listModels(app, provider)).find((each) => each.model === name);
  const options =
    model?.supportedReasoningEfforts ??
    ["low", "medium", "high"].map((reasoningEffort) => ({ reasoningEffort, description: "" }));
  if (options.length === 0) throw new Error(`${name} has no setting for reasoning effort.`);
  return options;
}

export async function isDefault(app: App, id: string): Promise<boolean> {
  return (await listProviders(app)).some((provider) => provider.id === id && provider.isDefault);
}

async function writeConfig({ server }: App, keyPath: string, value: string): Promise<void> {
  await server.request("config/value/write", { keyPath, value, mergeStrategy: "replace" });
}
