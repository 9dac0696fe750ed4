// The permission levels that the user picks from, as pairs of the protocol's two policies.

import type * as wire from "../shared/wire";
import type { PermissionLevel } from "../shared/state";

const LEVELS = {
  ask: { sandbox: "read-only", approvalPolicy: "on-request" },
  careful: { sandbox: "workspace-write", approvalPolicy: "untrusted" },
  workspace: { sandbox: "workspace-write", approvalPolicy: "on-request" },
  full: { sandbox: "danger-full-access", approvalPolicy: "never" },
} as const;

/** What the server gives a project that the user's config marks `untrusted`. */
export const UNTRUSTED_POLICIES = { sandbox: "read-only", approvalPolicy: "untrusted" } as const;

export function threadPolicies(level: PermissionLevel) {
  return LEVELS[level];
}

interface WorkspaceWriteConfig {
  writable_roots?: string[];
  network_access?: boolean;
  exclude_tmpdir_env_var?: boolean;
  exclude_slash_tmp?: boolean;
}

/** A running thread takes a whole policy, so the user's `[sandbox_workspace_write]` is carried over. */
export function turnPolicies(level: PermissionLevel, config: Record<string, unknown>) {
  const { sandbox, approvalPolicy } = LEVELS[level];
  const writing = (config["sandbox_workspace_write"] ?? {}) as WorkspaceWriteConfig;
  const policies: Record<typeof sandbox, wire.SandboxPolicy> = {
    "read-only": { type: "readOnly", networkAccess: false },
    "workspace-write": {
      type: "workspaceWrite",
      writableRoots: writing.writable_roots ?? [],
      networkAccess: writing.network_access ?? false,
      excludeTmpdirEnvVar: writing.exclude_tmpdir_env_var ?? false,
      excludeSlashTmp: writing.exclude_slash_tmp ?? false,
    },
    "danger-full-access": { type: "dangerFullAccess" },
  };
  return { sandboxPolicy: policies[sandbox], approvalPolicy };
}

export function levelOf(
  sandbox: wire.SandboxPolicy,
  approval: wire.ApprovalPolicy,
): PermissionLevel {
  if (sandbox.type !== "readOnly" && sandbox.type !== "workspaceWrite") return "full";
  if (approval === "untrusted") return "careful";
  return sandbox.type === "readOnly" ? "ask" : "workspace";
}
