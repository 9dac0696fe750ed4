// One thread's rows, built from stored turns and live notifications. Rows are only ever appended
// or changed in place, so a row's index names it and a view is sent just the rows that changed.

import type * as wire from "../shared/wire";
import type { CommandName } from "../shared/commands";
import type { Goal } from "../shared/parallel";
import type { Notice, Row, RowContent, TurnChanges } from "../shared/state";
import { fromInputs, toInputs } from "./attachments";
import type { Notification } from "./connection";
import { type Circumstances, failure, present } from "./present";

type ItemEntry = { item: wire.ThreadItem } & Circumstances;
type Entry = ItemEntry | { turnId: string; content: RowContent };

const MAY_CHANGE_FILES = ["commandExecution", "fileChange", "mcpToolCall", "collabAgentToolCall"];

export class Transcript {
  private readonly entries: Entry[] = [];
  private readonly changed = new Set<number>();
  private readonly liveItems = new Map<string, number>();
  private readonly changeLists = new Map<string, number>();
  private readonly openings = new Map<string, wire.UserInput[]>();
  private readonly reviews = new Map<string, string>();
  private readonly acting = new Set<string>();

  constructor(
    turns: wire.Turn[],
    public goal: Goal | null = null,
  ) {
    for (const turn of turns) {
      const asides = turn.treadle?.asides ?? [];
      turn.items.forEach((item, index) => {
        this.putItem(turn.id, item, "status" in item && item.status === "inProgress");
        for (const { itemsBefore, aside } of asides) {
          if (itemsBefore === index + 1) this.putAside(turn.id, aside);
        }
      });
      if (turn.status !== "inProgress") this.endTurn(turn);
    }
  }

  get isEmpty(): boolean {
    return !this.goal && !this.entries.some((entry) => "item" in entry);
  }

  /** Whether a command from an earlier turn still runs, or anything from this one. */
  get isLive(): boolean {
    return this.liveItems.size > 0;
  }

  get firstOpening(): wire.UserInput[] {
    return this.openings.values().next().value ?? [];
  }

  /** The turns that may have changed files, oldest first. */
  get turnsWithActions(): string[] {
    return [...this.acting];
  }

  get turnIds(): string[] {
    return [...new Set(this.entries.map((entry) => entry.turnId))].filter(Boolean);
  }

  /** What the user said to start a turn. */
  opening(turnId: string): wire.UserInput[] {
    return this.openings.get(turnId) ?? [];
  }

  hasMessage(clientId: string): boolean {
    return this.after(clientId) !== null;
  }

  /** How many of the user's messages have this text. */
  timesSaid(text: string): number {
    return this.entries.filter(
      (entry) =>
        "item" in entry &&
        entry.item.type === "userMessage" &&
        fromInputs(entry.item.content).text === text,
    ).length;
  }

  itemAt(index: number): wire.ThreadItem | undefined {
    const entry = this.entries[index];
    return entry && "item" in entry ? entry.item : undefined;
  }

  /** Where a patch that is still open would move the file at `path`. */
  movedTo(about: { turnId: string; itemId: string }, path: string): string | undefined {
    const item = this.itemAt(this.liveItems.get(`${about.turnId}/${about.itemId}`) ?? -1);
    if (item?.type !== "fileChange") return undefined;
    const kind = item.changes.find((change) => change.path === path)?.kind;
    return kind?.type === "update" ? (kind.move_path ?? undefined) : undefined;
  }

  /** The rows that changed since the last call, or all of them. */
  take(all: boolean): Row[] {
    const indices = all ? [...this.entries.keys()] : [...this.changed];
    this.changed.clear();
    return indices.flatMap((index) => this.rowAt(index) ?? []);
  }

  rowAt(index: number): Row | undefined {
    const entry = this.entries[index];
    return entry && rowOf(entry, index);
  }

  /** The rows between the message with that id and the next, but for lists of changed files. */
  after(clientId: string): { indices: number[]; isLast: boolean } | null {
    const messages = this.entries.flatMap((entry, index) =>
      "item" in entry && entry.item.type === "userMessage"
        ? { index, id: entry.item.clientId }
        : [],
    );
    const place = messages.findLastIndex(({ id }) => id === clientId);
    const [message, next] = [messages[place], messages[place + 1]];
    if (!message) return null;
    const lists = [...this.changeLists.values()];
    const indices = [...this.entries.keys()].slice(message.index + 1, next?.index);
    return { indices: indices.filter((index) => !lists.includes(index)), isLast: !next };
  }

  apply({ method, params }: Notification): void {
    switch (method) {
      case "item/started":
      case "item/completed":
        return this.putItem(params.turnId, params.item, method === "item/started");
      case "item/agentMessage/delta":
      case "item/plan/delta":
        return this.amend(params, ({ item }) => {
          if ("text" in item) item.text += params.delta;
        });
      case "item/reasoning/summaryTextDelta":
        return this.amend(params, ({ item }) => {
          if (item.type === "reasoning") extend(item.summary, params.summaryIndex, params.delta);
        });
      case "item/reasoning/textDelta":
        return this.amend(params, ({ item }) => {
          if (item.type === "reasoning") extend(item.content, params.contentIndex, params.delta);
        });
      case "item/commandExecution/outputDelta":
        return this.amend(params, ({ item }) => {
          if (item.type !== "commandExecution") return;
          item.aggregatedOutput = (item.aggregatedOutput ?? "") + params.delta;
        });
      case "item/mcpToolCall/progress":
        return this.amend(params, (entry) => (entry.progress = params.message));
      case "thread/goal/updated":
        this.goal = goalIn(params);
        return;
      case "thread/goal/cleared":
        this.goal = null;
        return;
      case "treadle/turn/aside":
        return this.putAside(params.turnId, params.aside);
      case "turn/completed":
        return this.endTurn(params.turn);
      default:
    }
  }

  note(level: Notice["level"], text: string): void {
    this.append({ turnId: "", content: { kind: "notice", level, text } });
  }

  changesOf(turnId: string): TurnChanges | null {
    const entry = this.entries[this.changeLists.get(turnId) ?? -1];
    return entry && "content" in entry && entry.content.kind === "changes"
      ? entry.content.changes
      : null;
  }

  setChanges(turnId: string, changes: TurnChanges): void {
    const index = this.changeLists.get(turnId);
    if (index !== undefined) this.set(index, { turnId, content: { kind: "changes", changes } });
  }

  /** The server is gone, so nothing that it started will complete. */
  abandon(): void {
    for (const index of this.liveItems.values()) {
      const entry = this.entries[index] as ItemEntry;
      if ("status" in entry.item) entry.item.status = "failed";
      this.set(index, { ...entry, live: false });
    }
    this.liveItems.clear();
  }

  private putItem(turnId: string, item: wire.ThreadItem, live: boolean): void {
    if (item.type === "enteredReviewMode") this.reviews.set(turnId, item.review);
    const review = this.reviews.get(turnId);
    if (item.type === "userMessage" && review !== undefined) {
      // The server wrote it, not the user, and the divider already says what is reviewed.
      this.openings.set(turnId, toInputs({ text: `Review: ${review}`, attachments: [] }));
      return;
    }
    // Some providers reuse ids, so an id names an item only while that item is open.
    const key = `${turnId}/${item.id}`;
    const index = this.liveItems.get(key) ?? this.entries.length;
    if (live) this.liveItems.set(key, index);
    else this.liveItems.delete(key);
    let opensTurn = (this.entries[index] as ItemEntry | undefined)?.opensTurn ?? false;
    if (item.type === "userMessage" && !this.openings.has(turnId)) {
      this.openings.set(turnId, item.content);
      opensTurn = true;
    }
    if (MAY_CHANGE_FILES.includes(item.type)) this.acting.add(turnId);
    this.set(index, { turnId, item, live, opensTurn, progress: "" });
  }

  private putAside(turnId: string, aside: wire.PlacedAside["aside"]): void {
    if (aside.type === "answered") {
      return this.append({ turnId, content: { kind: "answers", questions: aside.questions } });
    }
    for (const id of aside.itemIds) {
      const index = this.entries.findLastIndex((entry) => "item" in entry && entry.item.id === id);
      const entry = this.entries[index];
      if (entry && "item" in entry) this.set(index, { ...entry, abandoned: true });
    }
  }

  private amend(about: { turnId: string; itemId: string }, change: (entry: ItemEntry) => void) {
    const index = this.liveItems.get(`${about.turnId}/${about.itemId}`);
    if (index === undefined) return;
    change(this.entries[index] as ItemEntry);
    this.changed.add(index);
  }

  private endTurn({ id: turnId, status, error }: wire.Turn): void {
    if (status !== "completed") this.markCutShort(turnId);
    if (this.acting.has(turnId)) {
      this.changeLists.set(turnId, this.entries.length);
      this.append({ turnId, content: { kind: "changes", changes: null } });
    }
    if (error) {
      this.append({ turnId, content: failure(error, this.commandToRepeat(turnId)) });
    } else if (status === "interrupted") {
      this.append({ turnId, content: { kind: "divider", icon: "stop-circle", text: "Stopped" } });
    }
  }

  private markCutShort(turnId: string): void {
    const index = this.entries.findLastIndex((entry) => entry.turnId === turnId && "item" in entry);
    const entry = this.entries[index];
    if (entry && "item" in entry) this.set(index, { ...entry, cutShort: true });
  }

  private commandToRepeat(turnId: string): CommandName {
    if (this.reviews.has(turnId)) return "review";
    const first = this.itemAt(this.entries.findIndex((entry) => entry.turnId === turnId));
    return first?.type === "contextCompaction" && !this.openings.has(turnId) ? "compact" : "retry";
  }

  private append(entry: Entry): void {
    this.set(this.entries.length, entry);
  }

  private set(index: number, entry: Entry): void {
    this.entries[index] = entry;
    this.changed.add(index);
  }
}

export function goalIn({ goal, treadle }: wire.ThreadGoalGetResponse): Goal | null {
  return goal && { ...goal, waiting: false, reason: null, ...treadle };
}

function rowOf(entry: Entry, index: number): Row {
  const { turnId } = entry;
  if ("content" in entry) return { ...entry.content, index, turnId, itemId: null, live: false };
  return { ...present(entry.item, entry), index, turnId, itemId: entry.item.id, live: entry.live };
}

function extend(parts: string[], index: number, delta: string): void {
  parts[index] = (parts[index] ?? "") + delta;
}
