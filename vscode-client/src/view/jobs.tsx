// What a thread has left running: its jobs, each of which can be stopped, and their open ports.

import type { ChatState } from "../shared/state";
import { post } from "./host";
import { Button, Icon, IconButton } from "./parts";

export function Jobs({ chat: { jobs, ports } }: { chat: ChatState }) {
  if (jobs.length + ports.length === 0) return null;
  return (
    <section class="jobs" aria-label="Background jobs">
      {ports.map(({ port, url }) => (
        <div key={port} class="line">
          <Icon name="browser" />
          <Button
            look="quiet"
            title="Show it in the browser"
            onClick={() => post({ type: "browsePort", port })}
          >
            {url} <Icon name="link-external" />
          </Button>
        </div>
      ))}
      {jobs.map(({ processId, command }) => (
        <div key={processId} class="line">
          <Icon name="terminal" />
          <code class="clip spacer" title={`Running in the background: ${command}`}>
            {command}
          </code>
          <IconButton
            icon="stop-circle"
            label="Stop this job"
            onClick={() => post({ type: "endProcess", processId })}
          />
        </div>
      ))}
    </section>
  );
}
