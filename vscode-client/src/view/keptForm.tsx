// A form whose entries outlast it, since turning to another thread takes it off the page.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** By prompt, the state of each input in order. */
const entered = new Map<string, { value: string; checked: boolean }[]>();

interface Props {
  promptKey: string;
  submit: (data: FormData) => void;
  children: ComponentChildren;
}

export function KeptForm({ promptKey, submit, children }: Props) {
  const form = useRef<HTMLFormElement>(null);
  const inputs = () => [...(form.current?.querySelectorAll("input") ?? [])];
  useLayoutEffect(() => {
    inputs().forEach((input, index) => Object.assign(input, entered.get(promptKey)?.[index]));
  }, [promptKey]);
  const keep = () =>
    entered.set(
      promptKey,
      inputs().map(({ value, checked }) => ({ value, checked })),
    );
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
