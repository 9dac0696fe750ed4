// The protocol's generated types, and names for the unions that they spell out in place.

import type * as generated from "../protocol";

export type * from "../protocol";

export type ThreadItem = generated.ItemStartedNotification["item"];
export type UserInput = generated.UserMessageItem["content"][number];
export type CommandAction = generated.CommandExecutionItem["commandActions"][number];
export type ChangedFile = generated.TurnChangesResponse["files"][number];
export type Decision = generated.FileChangeRequestApprovalResponse["decision"];
export type ReviewTarget = generated.ReviewStartParams["target"];
export type SandboxPolicy = generated.ThreadSettings["sandboxPolicy"];
export type ApprovalPolicy = generated.ThreadSettings["approvalPolicy"];
