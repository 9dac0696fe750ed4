// First run: finding the executable, and getting a model by sign-in, by key or on this machine.
// A key goes straight to the server, which stores it. The extension keeps none.

import * as vscode from "vscode";

import type { App } from "./app";
import { askText, defaultProvider, listModels, pick, writeConfig } from "./pickers";

export async function locateExecutable(): Promise<void> {
  const [chosen] = (await vscode.window.showOpenDialog({ title: "The treadle executable" })) ?? [];
  if (!chosen) return;
  const settings = vscode.workspace.getConfiguration("treadle");
  await settings.update("path", chosen.fsPath, vscode.ConfigurationTarget.Global);
}

export async function setUpModel(app: App): Promise<void> {
  const way = await pick("Where the model comes from", [
    { label: "$(account) Sign in with ChatGPT", value: useChatGpt },
    { label: "$(key) Use an OpenAI API key", value: useApiKey },
    { label: "$(vm) Use a local model", value: useLocalModel },
  ]);
  await way?.(app);
}

export async function useApiKey(app: App): Promise<void> {
  const apiKey = await askText("Your OpenAI API key", { password: true });
  if (!apiKey) return;
  await app.server.request("account/login/start", { type: "apiKey", apiKey });
  await useProvider(app, "openai");
}

export async function useChatGpt(app: App): Promise<void> {
  const { server } = app;
  const { loginId, authUrl } = await server.request("account/login/start", { type: "chatgpt" });
  if (!loginId || !authUrl?.startsWith("http"))
    throw new Error("The server gave no address to sign in at.");
  const listeners: vscode.Disposable[] = [];
  const progress = {
    location: vscode.ProgressLocation.Notification,
    // The link is for a browser that did not open, or blocked the new tab.
    title: `Waiting for you to [sign in](${authUrl.replaceAll(")", "%29")})`,
    cancellable: true,
  };
  const signedIn = await vscode.window.withProgress(progress, (_, cancellation) =>
    new Promise<boolean>((resolve, reject) => {
      const cancel = () => {
        resolve(false);
        server.request("account/login/cancel", { loginId }).catch(() => undefined);
      };
      listeners.push(
        server.onNotification(({ method, params }) => {
          if (method !== "account/login/completed" || params.loginId !== loginId) return;
          if (params.success) resolve(true);
          else reject(new Error(`The sign-in failed. ${params.error ?? ""}`));
        }),
        server.onEnded(() => resolve(false)),
        cancellation.onCancellationRequested(cancel),
      );
      openSignIn(authUrl).catch(reject);
    }).finally(() => vscode.Disposable.from(...listeners).dispose() as unknown),
  );
  if (signedIn) await useProvider(app, "openai");
}

async function openSignIn(authUrl: string): Promise<void> {
  // In a remote window this forwards the port that the browser is sent back to.
  const callback = new URL(authUrl).searchParams.get("redirect_uri");
  if (callback) await vscode.env.asExternalUri(vscode.Uri.parse(callback));
  // As a string it is opened exactly as it is. A Uri would decode the escapes in its query.
  await vscode.env.openExternal(authUrl as unknown as vscode.Uri);
}

export async function useLocalModel(app: App): Promise<void> {
  const provider = await pick("Local model", [
    { label: "Ollama", description: "on its usual port", value: "ollama" },
    { label: "LM Studio", description: "on its usual port", value: "lmstudio" },
    {
      label: "Another server…",
      description: "llama.cpp, vLLM or any with the Responses API",
      value: "custom",
    },
    {
      label: "The starter model",
      description: "needs Treadle's extra `local`",
      detail: "A small download that shows how Treadle works. It is too small to write code.",
      value: "embedded",
    },
  ]);
  if (provider === "custom") {
    const url = await askText("The server's base URL", {
      placeHolder: "http://localhost:8080/v1",
      validateInput: (text) =>
        /^https?:\/\/\S+$/.test(text.trim()) ? null : "Give an http or https URL.",
    });
    if (!url) return;
    // Named for its address, so that it never inherits the key of a provider that is already there.
    const name = `local-${new URL(url).host.replace(/\W+/g, "-")}`;
    // Only this key, so that one that is set up again keeps its others.
    await writeConfig(app, { [`model_providers.${name}.base_url`]: url });
    await useProvider(app, name);
  } else if (provider) {
    await useProvider(app, provider);
  }
}

export async function signOut(app: App): Promise<void> {
  await app.server.request("account/logout", {});
  await app.server.checkAccount();
}

/** Makes `provider` the default, and starts a thread on it unless the current one can go on. */
async function useProvider(app: App, provider: string): Promise<void> {
  if (provider !== (await defaultProvider(app))) {
    const models = await listModels(app, provider);
    const choices = models.map(({ displayName, model }) => ({ label: displayName, value: model }));
    const model = models.length > 1 ? await pick("Model", choices) : models[0]?.model;
    if (!model) return;
    await writeConfig(app, { model_provider: provider, model });
  }
  await app.server.checkAccount();
  const chat = app.chats.current;
  if (chat?.settings.provider !== provider || chat.unused) await app.chats.create();
}
