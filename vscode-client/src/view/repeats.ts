// A repeated key or click must not act on whatever the first one brought onto the page.

const REPEAT_MS = 750;

let lastApprovalKeyMs = -Infinity;

/** Notes a press of the approving key. One that is held goes on counting as a repeat. */
export function isRepeatedApproval(): boolean {
  const previous = lastApprovalKeyMs;
  lastApprovalKeyMs = performance.now();
  return lastApprovalKeyMs - previous < REPEAT_MS;
}

/** Send becomes Stop, and Undo becomes Redo, between the two clicks of a double click. */
export function dropRepeatedClick(event: MouseEvent): void {
  if (event.detail > 1 && (event.target as Element).closest(".button, .icon-button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}
