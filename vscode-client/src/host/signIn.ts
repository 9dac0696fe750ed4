// Waiting for a sign-in in the browser, to ChatGPT or to an MCP server.

import * as vscode from "vscode";

import type { Server } from "./server";

interface SignIn {
  address: string;
  loginId: string | null;
  cancel?: () => Promise<unknown>;
}

/** False if the user stopped waiting, or the server ended. */
export async function awaitSignIn(server: Server, signIn: SignIn): Promise<boolean> {
  const { address, loginId } = signIn;
  if (!/^https?:\/\/\S+$/.test(address)) throw new Error("There is no web address to sign in at.");
  const listeners: vscode.Disposable[] = [];
  const progress = {
    location: vscode.ProgressLocation.Notification,
    // The link is for a browser that did not open, or blocked the new tab.
    title: `Waiting for you to [sign in](${address.replaceAll(")", "%29")})`,
    cancellable: true,
  };
  return vscode.window.withProgress(progress, (_, cancellation) =>
    new Promise<boolean>((resolve, reject) => {
      listeners.push(
        server.onNotification(({ method, params }) => {
          const ends =
            method === "account/login/completed" || method === "mcpServer/oauthLogin/completed";
          if (!ends || params.loginId !== loginId) return;
          if (params.success) resolve(true);
          else reject(new Error(`The sign-in failed. ${params.error ?? ""}`));
        }),
        server.onEnded(() => resolve(false)),
        cancellation.onCancellationRequested(() => {
          resolve(false);
          signIn.cancel?.().catch(() => undefined);
        }),
      );
      open(address).catch(reject);
    }).finally(() => vscode.Disposable.from(...listeners).dispose() as unknown),
  );
}

async function open(address: string): Promise<void> {
  // In a remote window this forwards the port that the browser is sent back to.
  const callback = new URL(address).searchParams.get("redirect_uri");
  if (callback) await vscode.env.asExternalUri(vscode.Uri.parse(callback));
  // As a string it is opened exactly as it is. A Uri would decode the escapes in its query.
  await vscode.env.openExternal(address as unknown as vscode.Uri);
}
