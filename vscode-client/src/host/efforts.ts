// Whether the model of the thread on show has a reasoning effort to choose.

import type { Settings } from "../shared/state";
import type { Server } from "./server";

export class Efforts {
  /** False until the server has said. */
  offered = false;
  private askedAbout = "";

  constructor(
    private readonly server: Server,
    private readonly changed: () => void,
  ) {
    server.onEnded(() => (this.askedAbout = ""));
  }

  /** A model that its provider does not list may have efforts, so they are offered. */
  async follow({ provider, model }: Settings): Promise<void> {
    const subject = `${provider}/${model}`;
    if (subject === this.askedAbout) return;
    this.askedAbout = subject;
    this.offered = false;
    const listed = await this.server.request("model/list", { modelProvider: provider }).then(
      ({ data }) => data.find((each) => each.model === model),
      () => undefined,
    );
    if (subject !== this.askedAbout) return;
    this.offered = listed?.supportedReasoningEfforts.length !== 0;
    this.changed();
  }
}
