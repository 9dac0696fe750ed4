// The question whether a hook may run. Its buttons come after the whole of its command.

import type { HookQuestion } from "../shared/parallel";
import { count, shortPath } from "../shared/words";
import { post } from "./host";
import { Button, Icon } from "./parts";

export function AskHook({ hook, roots }: { hook: HookQuestion; roots: string[] }) {
  const { key, hash, sourcePath: path, others } = hook;
  const answer = (trusted: boolean) => () => post({ type: "trustHook", key, hash, trusted });
  return (
    <section class="card hook-question" aria-label="Trust this hook?">
      <h2 class="card-title">
        <Icon name="shield" />{" "}
        {hook.changed ? "This hook has changed. Trust it?" : "Trust this hook?"}
      </h2>
      <p>It would run {hook.occasion}, outside the sandbox. Until you trust it, it does not.</p>
      <pre class="script">{hook.command}</pre>
      <Button
        look="quiet"
        title={path}
        onClick={() => post({ type: "openPlace", place: { path } })}
      >
        {shortPath(path, roots)}
      </Button>
      <div class="buttons">
        <Button onClick={answer(true)}>Trust this hook</Button>
        <Button look="quiet" onClick={answer(false)}>
          Not now
        </Button>
        {others > 0 && <span class="muted">{count(others, "more hook")}</span>}
      </div>
    </section>
  );
}
