// Small pieces that the rest of the view is made of.

import { type ComponentChildren, createContext } from "preact";
import { useContext, useState } from "preact/hooks";

import type { Chip, FileSummary } from "../shared/state";
import { baseName, shortPath } from "../shared/words";
import { post } from "./host";

export const Roots = createContext<readonly string[]>([]);

export function Icon({ name, spin = false }: { name: string; spin?: boolean }) {
  return <i class={`codicon codicon-${name}${spin ? " spin" : ""}`} aria-hidden="true" />;
}

export function Spinner() {
  return <Icon name="loading" spin />;
}

interface Pressable {
  onClick: () => void;
  disabled?: boolean;
}

export function IconButton({ icon, label, ...rest }: { icon: string; label: string } & Pressable) {
  return (
    <button type="button" class="icon-button" title={label} aria-label={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}

export function Button({
  look = "secondary",
  ...rest
}: {
  look?: "primary" | "secondary" | "quiet";
  title?: string;
  children: ComponentChildren;
} & Pressable) {
  return <button type="button" class={`button ${look}`} {...rest} />;
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState(false);
  const copy = () => {
    post({ type: "copy", text });
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return <IconButton icon={copied ? "check" : "copy"} label={label} onClick={copy} />;
}

export function Disclosure(props: {
  open: boolean;
  onToggle: () => void;
  children: ComponentChildren;
}) {
  return (
    <button type="button" class="disclosure" aria-expanded={props.open} onClick={props.onToggle}>
      {props.children}
      <Icon name={props.open ? "chevron-down" : "chevron-right"} />
    </button>
  );
}

export function ChipView(props: { chip: Chip; look?: string; children?: ComponentChildren }) {
  const { icon, label, detail, place, image } = props.chip;
  const content = (
    <>
      {image ? <img src={image} alt="" /> : <Icon name={icon} />}
      <span class="clip">{label}</span>
    </>
  );
  return (
    <span class={`chip ${props.look ?? ""}`} title={detail}>
      {place ? (
        <button type="button" class="chip-label" onClick={() => post({ type: "openPlace", place })}>
          {content}
        </button>
      ) : (
        <span class="chip-label">{content}</span>
      )}
      {props.children}
    </span>
  );
}

export function LineCounts({ lines }: Pick<FileSummary, "lines">) {
  if (!lines) return <span class="counts muted">binary</span>;
  return (
    <span class="counts">
      {lines.added > 0 && <span class="added">+{lines.added}</span>}
      {lines.removed > 0 && <span class="removed">−{lines.removed}</span>}
    </span>
  );
}

export function FileButton({ file, onClick }: { file: FileSummary } & Pressable) {
  const path = shortPath(file.path, useContext(Roots));
  const icon = { add: "diff-added", update: "diff-modified", delete: "diff-removed" }[file.kind];
  return (
    <button
      type="button"
      class={`file ${file.kind}`}
      title={`Open the changes to ${path}`}
      onClick={onClick}
    >
      <Icon name={icon} />
      <span class="name">{baseName(path)}</span>
      <span class="clip muted">{path.split("/").slice(0, -1).join("/")}</span>
    </button>
  );
}
