// Answers the server's questions, by putting each to the user in its thread's chat.

import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import type { PromptContent, Reply } from "../shared/state";
import type { Buffers } from "./buffers";
import type { Chat } from "./chat";
import type { Chats } from "./chats";
import type { Responders } from "./connection";
import { scriptOf } from "./present";
import { PROPOSAL } from "./review/documents";
import { asEdited, type Hunk } from "./review/hunks";
import {
  type FileReview,
  type Review,
  type Reviews,
  type Verdict,
  withRestRejected,
} from "./review/reviews";
import { moveOutcomes, settle } from "./review/settlement";
import { editedText, replaceText } from "./workspace";

export function responders(
  chats: Chats,
  buffers: Buffers,
  reviews: Reviews,
  changed: () => void,
): Responders {
  const chatOf = ({ threadId }: { threadId: string }) => {
    const chat = chats.open.get(threadId);
    if (!chat) throw new Error("That thread is not open in this window.");
    return chat;
  };
  const ask = <R extends Reply>(chat: Chat, content: PromptContent, withdrawn: AbortSignal) =>
    chat.ask({ content: () => content }, withdrawn) as Promise<R>;
  return {
    "treadle/buffers/read": () => buffers.read(),
    "treadle/buffers/write": (params) => buffers.write(params),
    "item/commandExecution/requestApproval": (params, withdrawn) =>
      ask(chatOf(params), commandPrompt(params), withdrawn),
    "item/tool/requestUserInput": (params, withdrawn) =>
      ask(chatOf(params), { kind: "questions", questions: params.questions }, withdrawn),
    "mcpServer/elicitation/request": (request, withdrawn) =>
      ask(chatOf(request), { kind: "elicitation", request }, withdrawn),
    "item/fileChange/requestApproval": (params, withdrawn) =>
      new Proposal(params, chatOf(params), reviews, changed).decide(withdrawn),
  };
}

function commandPrompt(params: wire.CommandExecutionRequestApprovalParams): PromptContent {
  const host = params.networkApprovalContext?.host ?? null;
  const whileRunning = params.kind === "writeStdin" ? "input" : host ? "host" : "port";
  return {
    kind: "command",
    itemId: params.itemId,
    asks: params.approvalId ? whileRunning : "run",
    host,
    wants: params.treadle ?? {},
    command: scriptOf(params.command ?? ""),
    cwd: params.cwd,
    reason: params.reason,
    prefix: params.proposedExecpolicyAmendment,
  };
}

/** A patch that waits for approval. The chat's buttons decide whatever the diff editor has not. */
class Proposal implements Review {
  readonly label = "proposed";
  readonly endsWithEditor = false;
  readonly files;
  private readonly texts: wire.ChangedText[];
  /** Rejecting each of a move's hunks leaves the move itself. */
  private readonly decidedByHunk = new Set<FileReview>();
  private begun = false;

  constructor(
    private readonly params: wire.FileChangeRequestApprovalParams,
    private readonly chat: Chat,
    private readonly reviews: Reviews,
    private readonly changed: () => void,
  ) {
    this.texts = (params.treadle?.files ?? []).filter((file) => "before" in file);
    const sources = new Map(this.texts.map((file) => [this.targetOf(file)?.path, file]));
    this.files = this.texts
      .filter((file) => !this.targetOf(file))
      .map(({ path, before, after }) => {
        const source = sources.get(path);
        const [base, offered] = [asEdited(source?.before ?? before ?? ""), asEdited(after ?? "")];
        const right = reviews.documents.create(PROPOSAL, path, offered);
        return reviews.createFile({ path, movedFrom: source?.path ?? null, base, offered, right });
      });
  }

  /** The new file that this one moves to. A move that overwrites a file is reviewed as two. */
  private targetOf({ path }: wire.ChangedText): wire.ChangedText | undefined {
    const movedTo = this.chat.transcript.movedTo(this.params, path);
    return this.texts.find((file) => file.path === movedTo && file.before === null);
  }

  private get hasBinary(): boolean {
    return this.texts.length !== this.params.treadle?.files.length;
  }

  /** Accepting any part would also write the files that are not text, which a reply cannot drop. */
  private get declinesInPart(): boolean {
    return this.begun && !this.hasBinary;
  }

  async decide(withdrawn: AbortSignal): Promise<wire.FileChangeRequestApprovalResponse> {
    const { itemId } = this.params;
    // Where every edit is asked about, the reason would only say so again, and who is asking.
    const asker = /^Sub-agent .*? asks\./.exec(this.params.reason ?? "")?.[0] ?? null;
    const reason = this.chat.settings.permissions === "ask" ? asker : this.params.reason;
    this.reviews.begin(this);
    try {
      const reply = await this.chat.ask(
        {
          content: () => ({
            kind: "patch",
            itemId,
            reason,
            begun: this.begun,
            declinesInPart: this.declinesInPart,
          }),
          review: (path) => this.reviews.show(this, path),
        },
        withdrawn,
      );
      return await this.explained(reply as wire.FileChangeRequestApprovalResponse);
    } finally {
      void this.reviews.end(this);
    }
  }

  rewrite(_: FileReview, document: vscode.TextDocument, text: string): Promise<boolean> {
    return replaceText(document, text);
  }

  decided(file: FileReview, _: Verdict, hunk: Hunk | null): void {
    if (hunk && file.verdict) this.decidedByHunk.add(file);
    this.begun = true;
    this.changed();
  }

  finished(): void {
    // A file that is not text cannot be decided in the editor, so the chat's buttons stay.
    if (this.hasBinary) return;
    for (const prompt of this.chat.prompts.values()) {
      const content = prompt.content();
      if (content.kind === "patch" && content.itemId === this.params.itemId) {
        prompt.answer({ decision: "accept" });
      }
    }
  }

  /** A reply that accepts a part cannot carry a reason, so that goes as a message. */
  private async explained({ decision, treadle }: wire.FileChangeRequestApprovalResponse) {
    const settled = this.settle(decision);
    if (!treadle?.reason) return settled;
    if (settled.decision === "decline") return { ...settled, treadle };
    await this.chat.send({ text: treadle.reason, attachments: [] });
    return settled;
  }

  private settle(decision: wire.Decision): wire.FileChangeRequestApprovalResponse {
    const declinedWhole = decision === "decline" && !this.declinesInPart;
    if (decision === "cancel" || declinedWhole) return { decision };
    const outcomes = this.texts.flatMap((file) => {
      const review = this.files.find(({ path }) => path === file.path);
      if (!review) return [];
      const accepted = review.verdict ? review.verdict === "accept" : decision !== "decline";
      const shown = this.rightSide(review.right);
      const edited = decision === "decline" ? withRestRejected(review, shown) : shown;
      if (review.movedFrom) {
        const source = this.texts.find(({ path }) => path === review.movedFrom) ?? file;
        const moves = accepted || this.decidedByHunk.has(review);
        return moveOutcomes(source, { file, edited, accepted: moves });
      }
      const movedTo = this.chat.transcript.movedTo(this.params, file.path);
      return [{ file, edited, accepted, movedTo }];
    });
    return settle(outcomes, decision);
  }

  private rightSide(uri: vscode.Uri): string {
    const open = vscode.workspace.textDocuments.find((each) => each.uri.query === uri.query);
    return open
      ? editedText(open)
      : asEdited(this.reviews.documents.provideTextDocumentContent(uri));
  }
}
