// A form whose entries outlast it, since turning to another thread takes it off the page.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import { paragraphs } from "../shared/words";

/** By prompt, the state of each input in order. */
const entered = new Map<string, { value: string; checked: boolean }[]>();

interface Props {
  promptKey: string;
  submit: (data: FormData) => void;
  /** Is given all its text at each change, apart from secrets. */
  typed?: (text: string) => void;
  children: ComponentChildren;
}

export function KeptForm({ promptKey, submit, typed, children }: Props) {
  const form = useRef<HTMLFormElement>(null);
  const inputs = () => [...(form.current?.querySelectorAll("input") ?? [])];
  useLayoutEffect(() => {
    inputs().forEach((input, index) => Object.assign(input, entered.get(promptKey)?.[index]));
    // Whoever is typing in it when it goes can go on in the message box.
    const element = form.current;
    return () => {
      if (document.hasFocus() && element?.contains(document.activeElement)) focusMessageBox();
    };
  }, [promptKey]);
  const keep = () => {
    entered.set(
      promptKey,
      inputs().map(({ value, checked }) => ({ value, checked })),
    );
    typed?.(paragraphs(inputs().flatMap(({ type, value }) => (type === "text" ? value : []))));
  };
  return (
    <form
      ref={form}
      onInput={keep}
      onSubmit={(event) => {
        event.preventDefault();
        entered.delete(promptKey);
        submit(new FormData(event.currentTarget));
      }}
    >
      {children}
    </form>
  );
}

export function focusMessageBox(): void {
  document.querySelector<HTMLElement>(".composer textarea")?.focus();
}
