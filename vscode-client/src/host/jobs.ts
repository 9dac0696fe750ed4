// A thread's background jobs, and the ports that they listen on.

import * as vscode from "vscode";

import type { App } from "./app";
import { deed, literal, showListing } from "./inputs";
import { scriptOf } from "./present";

/** Opens a port of the sandbox to this machine, if it is not open yet, and shows its page. */
export async function browsePort({ server }: App, threadId: string, port: number): Promise<void> {
  const { url } = await server.request("treadle/ports/open", { threadId, port });
  // In a remote window this forwards the port to the machine that has the browser.
  await vscode.env.openExternal(await vscode.env.asExternalUri(vscode.Uri.parse(url)));
}

export async function showJobs(app: App): Promise<void> {
  const { request } = app.server;
  const { threadId } = app.chat;
  const stop = (processId: string) =>
    request("thread/backgroundTerminals/terminate", { threadId, processId });
  const stopAll = () => request("thread/backgroundTerminals/clean", { threadId });
  await app.chat.takeBack();
  await showListing(app, {
    title: "Background jobs",
    empty: "No command of this thread is running.",
    buttons: [deed("close-all", "Stop all", stopAll)],
    follows: ["treadle/jobs/changed", "treadle/ports/changed"],
    load: async () => {
      const jobs = await request("thread/backgroundTerminals/list", { threadId });
      const ports = await request("treadle/ports/list", { threadId });
      return [
        ...jobs.data.map(({ command, processId }) => ({
          label: `$(terminal) ${literal(scriptOf(command))}`,
          buttons: [deed("stop-circle", "Stop", () => stop(processId))],
        })),
        ...ports.data.map(({ port, url }) => ({
          label: `$(browser) Port ${port}`,
          description: url ?? "Only the thread's commands can reach it",
          buttons: [
            deed(
              "link-external",
              url ? "Show in the browser" : "Open the port, and show it in the browser",
              () => browsePort(app, threadId, port),
              true,
            ),
          ],
        })),
      ];
    },
  });
}
