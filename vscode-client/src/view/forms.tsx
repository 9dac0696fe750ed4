// Questions from the model, and forms from MCP servers. The browser does the validating.

import type * as wire from "../shared/wire";
import type { Answer } from "../shared/state";
import { post } from "./host";
import { KeptForm } from "./keptForm";
import { isWebLink } from "./links";
import { Code } from "./markdown";
import { Button } from "./parts";

function textsOf(data: FormData, name: string): string[] {
  return data
    .getAll(name)
    .filter((value): value is string => typeof value === "string" && value !== "");
}

export function Questions(props: {
  promptKey: string;
  questions: wire.Question[];
  answer: Answer;
}) {
  const { promptKey, questions, answer } = props;
  const submit = (data: FormData) => {
    const entries = questions.map(
      ({ id }, index) => [id, { answers: textsOf(data, `${index}`) }] as const,
    );
    answer({ answers: Object.fromEntries(entries) });
  };
  return (
    <KeptForm
      promptKey={promptKey}
      submit={submit}
      typed={(text) => post({ type: "typeAnswer", key: promptKey, text })}
    >
      {questions.map((question, index) => (
        <Question key={index} question={question} name={`${index}`} />
      ))}
      <div class="buttons">
        <button class="button primary">Answer</button>
        <Button onClick={() => answer({ answers: {} })}>Skip</Button>
      </div>
    </KeptForm>
  );
}

function Question({ question, name }: { question: wire.Question; name: string }) {
  const options = question.options ?? [];
  return (
    <fieldset>
      <legend>{question.question}</legend>
      {options.map(({ label, description }) => (
        <label key={label} class="option">
          <input type="radio" name={name} value={label} />
          <span>
            {label} <span class="muted">{description}</span>
          </span>
        </label>
      ))}
      {(question.isOther || options.length === 0) && (
        <input
          {...(question.isSecret ? { type: "password" as const } : { type: "text" as const })}
          name={name}
          aria-label={question.header}
          placeholder={options.length ? "Something else, or a note" : "Your answer"}
        />
      )}
    </fieldset>
  );
}

interface Choices {
  enum?: string[];
  enumNames?: string[];
  oneOf?: { const: string; title?: string }[];
  anyOf?: { const: string; title?: string }[];
}

interface Field extends Choices {
  type?: string;
  title?: string;
  description?: string;
  format?: string;
  default?: string | number | boolean | string[];
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
  items?: Choices;
}

interface Form {
  properties?: Record<string, Field>;
  required?: string[];
}

/** Whether it only asks to call a tool, and so has nothing to fill in. */
export function isToolApproval({ _meta, requestedSchema }: wire.McpServerElicitationRequestParams) {
  const fields = Object.keys((requestedSchema as Form | undefined)?.properties ?? {});
  return _meta?.["codex_approval_kind"] === "mcp_tool_call" && fields.length === 0;
}

export function Elicitation(props: {
  promptKey: string;
  request: wire.McpServerElicitationRequestParams;
  answer: Answer;
}) {
  const { promptKey, request, answer } = props;
  const schema = (request.requestedSchema ?? {}) as Form;
  const fields = Object.entries(schema.properties ?? {});
  const meta = request._meta ?? {};
  const isApproval = isToolApproval(request);
  const submit = (data: FormData) => {
    const values = fields.map(
      ([name, field]) => [name, valueOf(field, textsOf(data, name))] as const,
    );
    answer({
      action: "accept",
      content: request.mode === "url" ? null : Object.fromEntries(values),
    });
  };
  return (
    <KeptForm promptKey={promptKey} submit={submit}>
      <p>{request.message}</p>
      {isApproval && meta["tool_params"] !== undefined && (
        <pre class="script">
          <Code code={JSON.stringify(meta["tool_params"], null, 2)} language="json" />
        </pre>
      )}
      {request.url && <Address url={request.url} />}
      {fields.map(([name, field]) => (
        <FieldView
          key={name}
          name={name}
          field={field}
          required={schema.required?.includes(name) ?? false}
        />
      ))}
      <div class="buttons">
        <button class="button primary">
          {isApproval ? "Allow" : fields.length ? "Send" : "Continue"}
        </button>
        {isApproval && [meta["persist"]].flat().includes("session") && (
          <Button
            onClick={() => answer({ action: "accept", content: {}, _meta: { persist: "session" } })}
          >
            Allow in this thread
          </Button>
        )}
        <Button onClick={() => answer({ action: "decline" })}>Decline</Button>
      </div>
    </KeptForm>
  );
}

function Address({ url }: { url: string }) {
  return <p>{isWebLink(url) ? <a href={url}>{url}</a> : url}</p>;
}

function valueOf({ type }: Field, texts: string[]): unknown {
  if (type === "boolean") return texts.length > 0;
  if (type === "array") return texts;
  return texts.length && (type === "number" || type === "integer") ? Number(texts[0]) : texts[0];
}

function choicesOf(source: Choices): { const: string; title?: string | undefined }[] | undefined {
  const listed = source.enum?.map((value, index) => ({
    const: value,
    title: source.enumNames?.[index],
  }));
  return listed ?? source.oneOf ?? source.anyOf;
}

function FieldView({ name, field, required }: { name: string; field: Field; required: boolean }) {
  const title = (
    <span>
      {field.title ?? name} <span class="muted">{field.description}</span>
    </span>
  );
  const choices = choicesOf(field.items ?? field);
  if (field.type === "boolean") {
    return (
      <label class="option">
        <input type="checkbox" name={name} defaultChecked={field.default === true} />
        {title}
      </label>
    );
  }
  if (!choices) {
    return (
      <label class="field">
        {title}
        <TextField name={name} field={field} required={required} />
      </label>
    );
  }
  return (
    <fieldset>
      <legend>{title}</legend>
      {choices.map((choice) => {
        const shared = {
          name,
          value: choice.const,
          defaultChecked: [field.default].flat().includes(choice.const),
        };
        return (
          <label key={choice.const} class="option">
            {field.type === "array" ? (
              <input type="checkbox" {...shared} />
            ) : (
              <input type="radio" required={required} {...shared} />
            )}
            <span>{choice.title ?? choice.const}</span>
          </label>
        );
      })}
    </fieldset>
  );
}

function TextField({ name, field, required }: { name: string; field: Field; required: boolean }) {
  const shared = { name, required, defaultValue: String(field.default ?? "") };
  if (field.type === "number" || field.type === "integer") {
    const step = field.type === "integer" ? 1 : "any";
    return <input type="number" step={step} min={field.minimum} max={field.maximum} {...shared} />;
  }
  const lengths = { minLength: field.minLength, maxLength: field.maxLength };
  if (field.format === "date") return <input type="date" {...shared} />;
  if (field.format === "email") return <input type="email" {...lengths} {...shared} />;
  if (field.format === "uri") return <input type="url" {...lengths} {...shared} />;
  return <input type="text" {...lengths} {...shared} />;
}
