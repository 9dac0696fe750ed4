// The user's reason for declining. It goes with the refusal, by whichever button or key that is made.

import type { Answer, Reply } from "../shared/state";
import { post } from "./host";
import { KeptForm } from "./keptForm";

/** `refusal` is the reply that Enter gives. */
export function ReasonBox(props: { promptKey: string; refusal: Reply; answer: Answer }) {
  const { promptKey, refusal, answer } = props;
  return (
    <KeptForm
      promptKey={`${promptKey}/reason`}
      submit={() => reasonIn(promptKey) && answer(refusal)}
      typed={(text) => post({ type: "typeAnswer", key: promptKey, text })}
    >
      <label class="field">
        <input
          type="text"
          dir="auto"
          id={`reason-${promptKey}`}
          autocomplete="off"
          aria-label="Decline with a reason"
          placeholder="Or decline with a reason…"
        />
      </label>
    </KeptForm>
  );
}

export function withReason(promptKey: string, reply: Reply): Reply {
  const reason = reasonIn(promptKey);
  const verdict = "decision" in reply ? reply.decision : "action" in reply && reply.action;
  return reason && verdict === "decline" ? { ...reply, treadle: { reason } } : reply;
}

function reasonIn(promptKey: string): string {
  const box = document.getElementById(`reason-${promptKey}`) as HTMLInputElement | null;
  return box?.value.trim() ?? "";
}
