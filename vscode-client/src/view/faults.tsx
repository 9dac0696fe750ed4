// Faults in the user's set-up, each with the way to mend it.

import type { McpFault } from "../shared/state";
import { configPlace, placeName } from "../shared/words";
import { post } from "./host";
import { Button, Icon, IconButton } from "./parts";

/** Nothing, unless `message` is about a file of settings. */
export function OpenConfig({ message }: { message: string }) {
  const place = configPlace(message);
  if (!place) return null;
  return (
    <div class="buttons">
      <Button onClick={() => post({ type: "openPlace", place })}>Open {placeName(place)}</Button>
    </div>
  );
}

export function McpNotice({ name, error, needsSignIn }: McpFault) {
  return (
    <div class={`notice ${needsSignIn ? "info" : "warning"}`} role="note">
      <Icon name="plug" />
      <div class="body">
        <div>
          The MCP server <strong>{name}</strong>{" "}
          {needsSignIn ? "needs a sign-in." : "is not running."}
        </div>
        {!needsSignIn && <div class="muted reason">{error}</div>}
        <div class="buttons">
          <Button onClick={() => post({ type: needsSignIn ? "signInMcp" : "retryMcp", name })}>
            {needsSignIn ? "Sign In" : "Try Again"}
          </Button>
        </div>
      </div>
      <IconButton icon="close" label="Dismiss" onClick={() => post({ type: "dismissMcp", name })} />
    </div>
  );
}
