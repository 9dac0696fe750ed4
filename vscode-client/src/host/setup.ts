// First run: finding the executable, and getting a model by sign-in, by key or at an address.

import * as vscode from "vscode";

import type { ProviderInfo, ProviderSaveParams } from "../shared/wire";
import type { App } from "./app";
import { literal } from "./inputs";
import { isDefault, listModels, listProviders } from "./models";
import { pick } from "./pickers";
import { chooseModel, describeProvider } from "./providers";
import { awaitSignIn } from "./signIn";

type Way = vscode.QuickPickItem & { value: ProviderInfo | "chatgpt" | "address" };

const CHATGPT: Way = { label: "$(account) Sign in with ChatGPT", value: "chatgpt" };
const ADDRESS: Way = {
  label: "$(link) Another server…",
  description: "llama.cpp, vLLM, a gateway or any other, by its address",
  value: "address",
};
const STARTER = "A download that shows how Treadle works. It is too small to write code.";

export async function locateExecutable(): Promise<void> {
  const [chosen] = (await vscode.window.showOpenDialog({ title: "The treadle executable" })) ?? [];
  if (!chosen) return;
  const settings = vscode.workspace.getConfiguration("treadle");
  await settings.update("path", chosen.fsPath, vscode.ConfigurationTarget.Global);
}

export function setUpModel(app: App): Promise<void> {
  return setUpAmong(app, [CHATGPT, ADDRESS], () => true);
}

export function useApiKey(app: App): Promise<void> {
  return setUpAmong(app, [], (provider) => provider.keyVariable !== null, [ADDRESS]);
}

export function useLocalModel(app: App): Promise<void> {
  return setUpAmong(app, [ADDRESS], (provider) => provider.keyVariable === null);
}

export async function useChatGpt(app: App): Promise<void> {
  const { server } = app;
  const { loginId, authUrl } = await server.request("account/login/start", { type: "chatgpt" });
  if (!loginId || !authUrl) throw new Error("The server gave no address to sign in at.");
  const cancel = () => server.request("account/login/cancel", { loginId });
  if (!(await awaitSignIn(server, { address: authUrl, loginId, cancel }))) return;
  const models = await listModels(app, "openai");
  const isChosen = await isDefault(app, "openai");
  const model = isChosen ? models[0]?.model : await chooseModel(models);
  if (model) await useProvider(app, { id: "openai", model }, isChosen);
}

export async function signOut(app: App): Promise<void> {
  await app.server.request("account/logout", {});
  await app.server.checkAccount();
}

async function setUpAmong(
  app: App,
  before: Way[],
  isOffered: (provider: ProviderInfo) => boolean,
  after: Way[] = [],
): Promise<void> {
  const providers = await listProviders(app);
  const own = (provider: ProviderInfo) => Number(!provider.builtIn);
  const offered = providers.filter(isOffered).sort((one, other) => own(other) - own(one));
  const way = await pick("Where the model comes from", [
    ...before,
    ...offered.map(wayOf),
    ...after,
  ]);
  if (way === undefined) return;
  if (way === "chatgpt") return useChatGpt(app);
  const described = await describeProvider(app, providers, way === "address" ? undefined : way);
  if (described) await useProvider(app, described);
}

function wayOf(provider: ProviderInfo): Way {
  const { name, baseUrl, keyVariable, keySource, problem } = provider;
  const facts = [
    !(provider.builtIn && keyVariable) && baseUrl,
    keySource && "has a key",
    provider.isDefault && provider.state === "ready" && "current",
  ];
  return {
    label: `$(${keyVariable ? "key" : "vm"}) ${literal(name)}`,
    description: literal(facts.filter(Boolean).join(" · ")),
    detail: literal(problem ?? (baseUrl ? "" : STARTER)),
    value: provider,
  };
}

/** Saves it as the default and moves the current thread there, or starts again if there is none. */
async function useProvider(
  app: App,
  provider: ProviderSaveParams & { model: string },
  isSaved = false,
) {
  const {
    server,
    chats: { current: chat },
  } = app;
  const save = async () => {
    if (!isSaved) await server.request("treadle/provider/save", { ...provider, makeDefault: true });
  };
  if (!chat || server.phase.name !== "ready") return save().then(() => app.restart());
  await chat.holdingMessages(() => save().then(() => chat.move(provider.id, provider.model)));
  await server.checkAccount();
}
