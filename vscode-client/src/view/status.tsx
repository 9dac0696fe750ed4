// What surrounds the conversation: open threads, the plan's progress, pickers and the context meter.

import { useState } from "preact/hooks";

import type { PlanStep, ThreadCost, ThreadTokenUsage } from "../shared/wire";
import type { CommandName } from "../shared/commands";
import type { ChatState, Settings, Tab, ViewState } from "../shared/state";
import { dollars, folderName, permissionWords } from "../shared/words";
import { post, runner } from "./host";
import { Disclosure, Icon, IconButton, Spinner } from "./parts";

const NEARLY_FULL = 0.8;

export function Tabs({ tabs, current }: { tabs: Tab[]; current: string }) {
  const icons = {
    idle: null,
    working: <Spinner />,
    waiting: <Icon name="bell-dot" />,
    unread: <Icon name="circle-filled" />,
  };
  return (
    <nav class="tabs" aria-label="Open threads">
      {tabs.map(({ threadId, title, status }) => (
        <button
          key={threadId}
          type="button"
          class={status}
          title={status === "idle" ? title : `${title} (${status})`}
          aria-current={threadId === current}
          onClick={() => post({ type: "openThread", threadId })}
        >
          {icons[status]}
          <span class="clip">{title}</span>
        </button>
      ))}
    </nav>
  );
}

export function Steps({ steps, working }: { steps: PlanStep[]; working: boolean }) {
  const [chosen, setOpen] = useState<boolean | null>(null);
  const open = chosen ?? working;
  const done = steps.filter((step) => step.status === "completed").length;
  const next = steps.find((step) => step.status !== "completed");
  const icons = { completed: "pass-filled", inProgress: "record", pending: "circle-large" };
  return (
    <section class="steps" aria-label="Plan">
      <div class="line">
        <Disclosure open={open} onToggle={() => setOpen(!open)}>
          <span class="title">Plan</span>
          <span>
            {done} of {steps.length}
          </span>
          <span class="clip">{!open && next?.step}</span>
        </Disclosure>
        {!working && (
          <IconButton
            icon="close"
            label="Hide the plan"
            onClick={() => post({ type: "dismissPlan" })}
          />
        )}
      </div>
      {open && (
        <ol>
          {steps.map(({ step, status }, index) => (
            <li key={index} class={status} aria-current={status === "inProgress" ? "step" : false}>
              <Icon name={icons[status]} />
              <span>{step}</span>
            </li>
          ))}
        </ol>
      )}
    </section>
  );
}

function Picker(props: {
  name: string;
  value: string;
  command: CommandName;
  icon?: string;
  look?: string;
}) {
  const label = `${props.name}: ${props.value}`;
  return (
    <button
      type="button"
      class={`picker ${props.look ?? ""}`}
      title={label}
      aria-label={label}
      onClick={runner(props.command)}
    >
      {props.icon && <Icon name={props.icon} />}
      <span class="clip">{props.value}</span>
    </button>
  );
}

export function ModelPickers(props: { settings: Settings; offersEfforts: boolean }) {
  const { settings, offersEfforts } = props;
  return (
    <>
      <Picker name="Model" value={settings.model} command="pickModel" />
      {offersEfforts && (
        <Picker name="Effort" value={settings.effort ?? "auto"} command="pickEffort" look="fixed" />
      )}
    </>
  );
}

export function Footer({
  state,
  chat: { settings, usage, cost },
}: {
  state: ViewState;
  chat: ChatState;
}) {
  const { label, icon } = permissionWords[settings.permissions];
  return (
    <div class="footer">
      {state.restricted ? (
        <Picker
          name="Permissions"
          value="Restricted Mode"
          icon="workspace-untrusted"
          command="manageTrust"
        />
      ) : (
        <Picker
          name="Permissions"
          value={label}
          icon={icon}
          command="pickPermissions"
          look={settings.permissions}
        />
      )}
      <button
        type="button"
        class="picker fixed"
        aria-pressed={settings.planning}
        title="Plan mode: agree on a plan before any edit"
        onClick={runner("plan")}
      >
        <Icon name="list-ordered" /> Plan
      </button>
      {state.roots.length > 1 && !state.worktree && (
        <Picker
          name="Folder"
          value={folderName(settings.cwd, state.roots)}
          icon="folder"
          command="pickFolder"
        />
      )}
      <span class="readings">
        {cost && <Cost {...cost} />}
        {usage && <Meter usage={usage} />}
      </span>
    </div>
  );
}

function Cost({ costUsd, partial }: ThreadCost) {
  const title = partial
    ? "This thread has cost at least this much. Some requests had no price, or were cut short."
    : "This thread's cost, estimated from its tokens";
  return (
    <span class="cost" title={title}>
      {dollars(costUsd)}
      {partial && "+"}
    </span>
  );
}

function Meter({ usage: { last, total, modelContextWindow: size } }: { usage: ThreadTokenUsage }) {
  const percent = (part: number, whole: number) => `${Math.round((100 * part) / (whole || 1))}%`;
  const number = (tokens: number) => tokens.toLocaleString("en");
  const share = size ? Math.min(1, last.totalTokens / size) : 0;
  const title = [
    `Context: ${number(last.totalTokens)}${size ? ` of ${number(size)}` : ""} tokens`,
    `Cache hits: ${percent(last.cachedInputTokens, last.inputTokens)} of the last request, ${percent(total.cachedInputTokens, total.inputTokens)} of the thread`,
    `Thread: ${number(total.inputTokens)} tokens in, ${number(total.outputTokens)} out`,
  ].join("\n");
  return (
    <span
      class={`meter${share > NEARLY_FULL ? " full" : ""}`}
      title={title}
      role="img"
      aria-label={title}
    >
      <svg viewBox="0 0 16 16">
        <circle cx="8" cy="8" r="6" />
        <circle cx="8" cy="8" r="6" class="used" pathLength={1} stroke-dasharray={`${share} 1`} />
      </svg>
      {size ? percent(share, 1) : number(last.totalTokens)}
      <span class="cache">· {percent(last.cachedInputTokens, last.inputTokens)} cached</span>
    </span>
  );
}
