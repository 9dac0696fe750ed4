// Setting up one provider: its address, its key, its API and a model. Each answer is tried at once,
// and nothing is saved until all are given. A key goes to the server, and the extension keeps none.

import type * as wire from "../shared/wire";
import type { App } from "./app";
import { askUntilTaken, literal } from "./inputs";
import { askText, pick } from "./pickers";

type WireApi = NonNullable<wire.ProviderInfo["wireApi"]>;

/** What was tried, and what the provider said to it. */
interface Trial {
  fields: wire.ProviderCheckParams;
  found: wire.ProviderCheckResponse;
}

const APIS: Record<WireApi, string> = {
  responses: "Responses",
  chat: "Chat Completions",
  anthropic: "Anthropic's Messages",
};
const LONGEST_ID = 60;

/** What to save for `chosen`, or with none for a new address. Undefined if the user gives up. */
export async function describeProvider(
  app: App,
  providers: wire.ProviderInfo[],
  chosen: wire.ProviderInfo | undefined,
): Promise<(wire.ProviderSaveParams & { model: string }) | undefined> {
  const reached = await reach(app, providers, chosen);
  if (!reached) return undefined;
  const known = chosen ?? providerAt(providers, reached.found.baseUrl ?? "");
  const trial = known?.builtIn ? reached : await chooseApi(app, reached);
  const model = trial && (await chooseModel(trial.found.models));
  if (!trial || !model) return undefined;
  const { fields, found } = trial;
  return {
    ...(known ? { id: known.id } : newName(providers, found.baseUrl ?? "")),
    // The address that comes back for a known provider lacks any password that its config has.
    baseUrl: fields.baseUrl ? found.baseUrl : null,
    wireApi: found.wireApi,
    apiKey: fields.apiKey ?? null,
    model,
  };
}

export async function chooseModel(models: wire.Model[]): Promise<string | undefined> {
  const choices = models.map(({ displayName, model }) => ({
    label: literal(displayName),
    description: displayName === model ? "" : literal(model),
    value: model,
  }));
  const other = { label: "$(edit) Another model…", alwaysShow: true, value: "" };
  if (models.length === 0) return askText("The model's name. The provider lists none.");
  const model = await pick("The provider answers. Choose a model", [...choices, other], true);
  return model === "" ? askText("The model's name") : model;
}

async function reach(
  app: App,
  providers: wire.ProviderInfo[],
  chosen: wire.ProviderInfo | undefined,
): Promise<Trial | undefined> {
  if (chosen?.builtIn) {
    if (chosen.problem) throw new Error(chosen.problem);
    if (chosen.keyVariable) return askKey(app, { id: chosen.id }, chosen);
    if (!chosen.baseUrl) return passed(await check(app, { id: chosen.id }));
  }
  const question = {
    title: `Set up ${chosen?.name ?? "a server"}`,
    prompt: "The server's address",
    placeholder: "http://localhost:8080/v1",
    value: chosen?.baseUrl ?? "",
  };
  const trial = await askUntilTaken(question, async (baseUrl) => {
    if (!baseUrl) throw new Error("Give an address that starts with http:// or https://.");
    const tried = await check(app, {
      id: (chosen ?? providerAt(providers, baseUrl))?.id ?? null,
      baseUrl,
    });
    return tried.found.fault?.kind === "key" ? tried : passed(tried);
  });
  if (!trial) return undefined;
  if (trial.found.fault) return askKey(app, trial.fields, undefined);
  // Its key works, but the user may have come to replace it.
  const known = providers.find(({ id }) => id === trial.fields.id);
  return known?.keySource ? askKey(app, trial.fields, known) : trial;
}

/** An empty answer keeps the key that `holder` has. */
function askKey(app: App, fields: wire.ProviderCheckParams, holder: wire.ProviderInfo | undefined) {
  const kept = holder?.keySource;
  const question = {
    title: `Set up ${holder?.name ?? "a server"}`,
    prompt: holder ? `Your ${holder.name} API key` : "The server asks for an API key",
    placeholder: kept ? "Leave this empty to keep the present one" : "",
    password: true,
  };
  return askUntilTaken(question, async (apiKey) => {
    if (!apiKey && !kept) throw new Error("Paste the key here.");
    return passed(await check(app, apiKey ? { ...fields, apiKey } : fields));
  });
}

/** Asks only if the server has several. */
async function chooseApi(app: App, first: Trial): Promise<Trial | undefined> {
  const others = (Object.keys(APIS) as WireApi[]).filter((api) => api !== first.found.wireApi);
  const tries = others.map((wireApi) => check(app, { ...first.fields, wireApi }));
  const working = [first, ...(await Promise.all(tries))].filter(({ found }) => !found.fault);
  if (working.length === 1) return first;
  const choices = working.map((value) => ({
    label: APIS[value.found.wireApi ?? "responses"],
    description: value === first ? "suggested" : "",
    value,
  }));
  return pick("The server has several APIs. Choose one", choices, true);
}

async function check({ server }: App, fields: wire.ProviderCheckParams): Promise<Trial> {
  return { fields, found: await server.request("treadle/provider/check", fields) };
}

function passed(trial: Trial): Trial {
  // An input box runs lines together, so each needs its full stop.
  if (trial.found.fault) throw new Error(trial.found.fault.message.replace(/\.?\n/g, ". "));
  return trial;
}

/** The user's own provider at this address. A built-in one would bring its key along. */
function providerAt(providers: wire.ProviderInfo[], address: string) {
  const bare = (url: string) => url.replace(/\/\/[^/]*@/, "//").replace(/\/*(\?.*)?$/, "");
  return providers.find((x) => !x.builtIn && x.baseUrl && bare(x.baseUrl) === bare(address));
}

/** The id is one that no provider has, so that it inherits nothing and replaces nothing. */
function newName(providers: wire.ProviderInfo[], address: string) {
  const name = new URL(address).host;
  const stem = name.replace(/\W+/g, "-").slice(0, LONGEST_ID);
  let id = stem;
  for (let number = 2; providers.some((x) => x.id === id); number++) id = `${stem}-${number}`;
  return { id, name };
}
