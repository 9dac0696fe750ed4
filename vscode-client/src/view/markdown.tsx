// Markdown as elements. It is safe by construction: the parser's tokens become elements from a fixed
// list, so HTML in the text stays text, an image is only ever a link, and a link has a known scheme.

import hljs from "highlight.js/lib/common";
import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChild, Fragment, h } from "preact";
import { memo } from "preact/compat";

import type { Place } from "../shared/state";
import { useExists } from "./existing";
import { post } from "./host";
import { isWebLink, placeOfCode, placeOfLink, placesIn } from "./links";
import { CopyButton, Icon, IconButton } from "./parts";

const parser = new MarkdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
// `Link` decides what a link may do, `file:` ones included.
parser.validateLink = () => true;
parser.core.ruler.push("tasks", ({ tokens, Token }) => {
  tokens.forEach(({ children }, index) => {
    const first = tokens[index - 2]?.type === "list_item_open" ? children?.[0] : undefined;
    const [mark, sign] = (first?.type === "text" && /^\[([ xX])\] /.exec(first.content)) || [];
    if (!first || !mark) return;
    first.content = first.content.slice(mark.length);
    children?.unshift(new Token(sign === " " ? "task_open" : "task_done", "", 0));
  });
});

const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul li blockquote strong em s thead tbody tr".split(" "));
const HIGHLIGHT_LIMIT = 30_000;

export const Markdown = memo(function Markdown({ text }: { text: string }) {
  return <div class="markdown">{build(parser.parse(text, {}))}</div>;
});

function build(tokens: Token[]): ComponentChild[] {
  let children: ComponentChild[] = [];
  const open: { token: Token; siblings: ComponentChild[] }[] = [];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push({ token, siblings: children });
      children = [];
    } else if (token.nesting === 0) {
      children.push(
        leaf(
          token,
          open.some((parent) => parent.token.tag === "a"),
        ),
      );
    } else {
      const parent = open.pop();
      if (!parent) continue;
      parent.siblings.push(branch(parent.token, children));
      children = parent.siblings;
    }
  }
  return children;
}

function branch(token: Token, children: ComponentChild[]): ComponentChild {
  const attribute = (name: string) => String(token.attrGet(name) ?? "");
  // Each outermost block takes the direction of its own words.
  const dir = token.level === 0 && token.block ? "auto" : undefined;
  switch (token.tag) {
    case "a":
      return <Link href={attribute("href")}>{children}</Link>;
    case "ol":
      return (
        <ol dir={dir} start={Number(attribute("start") || 1)}>
          {children}
        </ol>
      );
    case "table":
      return (
        <div class="table" dir={dir} tabIndex={0}>
          <table>{children}</table>
        </div>
      );
    case "th":
    case "td":
      return h(
        token.tag,
        { class: /center|right/.exec(attribute("style"))?.[0] },
        <div>{children}</div>,
      );
    default:
      return TAGS.has(token.tag) && !token.hidden
        ? h(token.tag, { dir }, children)
        : h(Fragment, {}, children);
  }
}

function leaf(token: Token, inLink: boolean): ComponentChild {
  switch (token.type) {
    case "inline":
      return build(token.children ?? []);
    case "fence":
    case "code_block":
      return <CodeBlock code={token.content} language={token.info.trim().split(/\s/)[0] ?? ""} />;
    case "code_inline": {
      const code = <code dir="ltr">{token.content}</code>;
      const place = inLink ? null : placeOfCode(token.content);
      return place ? <PossiblePlace place={place}>{code}</PossiblePlace> : code;
    }
    case "image":
      return (
        <Link href={inLink ? "" : String(token.attrGet("src") ?? "")}>
          <Icon name="file-media" /> {token.content || "image"}
        </Link>
      );
    case "text":
      // It is the only way to break a line in a table's cell.
      return token.content
        .split(/<br\s*\/?>/i)
        .map((line, index) => [index > 0 && <br />, inLink ? line : withPlaces(line)]);
    case "task_open":
    case "task_done":
      return <input type="checkbox" disabled checked={token.type === "task_done"} />;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return token.content;
  }
}

function withPlaces(line: string): ComponentChild {
  return placesIn(line).map(({ text, place }) =>
    place ? <PossiblePlace place={place}>{text}</PossiblePlace> : text,
  );
}

function PossiblePlace({ place, children }: { place: Place; children: ComponentChild }) {
  return useExists(place.path) ? <PlaceLink place={place}>{children}</PlaceLink> : <>{children}</>;
}

function Link({ href, children }: { href: string; children: ComponentChild }) {
  // VS Code opens it, after asking about a site that the user has not trusted.
  if (isWebLink(href)) {
    return (
      <a href={href} title={href}>
        {children}
      </a>
    );
  }
  const place = placeOfLink(href);
  return place ? <PlaceLink place={place}>{children}</PlaceLink> : <>{children}</>;
}

function PlaceLink({ place, children }: { place: Place; children: ComponentChild }) {
  const open = () => post({ type: "openPlace", place });
  return (
    <span
      class="place"
      role="link"
      tabIndex={0}
      title={`Open ${place.path}`}
      onClick={open}
      onKeyDown={(event) => event.key === "Enter" && open()}
    >
      {children}
    </span>
  );
}

const CodeBlock = memo(function CodeBlock({ code, language }: { code: string; language: string }) {
  const text = code.replace(/\n$/, "");
  return (
    <div class="code-block" dir="ltr">
      <div class="hover-actions">
        <CopyButton text={text} label="Copy code" />
        <IconButton
          icon="insert"
          label="Insert at cursor"
          onClick={() => post({ type: "insert", text })}
        />
      </div>
      <pre>
        <Code code={text} language={language} />
      </pre>
    </div>
  );
});

export function Code({ code, language }: { code: string; language: string }) {
  if (code.length > HIGHLIGHT_LIMIT || !hljs.getLanguage(language)) return <code>{code}</code>;
  // highlight.js escapes the text, and adds only spans.
  const html = hljs.highlight(code, { language, ignoreIllegals: true }).value;
  return <code dangerouslySetInnerHTML={{ __html: html }} />;
}
