import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

const forbid = (...group) => ({ "no-restricted-imports": ["error", { patterns: [{ group }] }] });

export default defineConfig(
  { ignores: ["dist", "out", "src/protocol"] },
  js.configs.recommended,
  {
    files: ["**/*.{ts,tsx}"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/no-confusing-void-expression": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-floating-promises": [
        "error",
        { allowForKnownSafeCalls: [{ from: "package", name: "test", package: "node:test" }] },
      ],
    },
  },
  // The view runs in a browser and the host in Node. They meet only in shared/.
  { files: ["src/view/**"], rules: forbid("vscode", "node:*", "../host/*") },
  { files: ["src/shared/**"], rules: forbid("vscode", "node:*", "../host/*", "../view/*") },
  { files: ["src/host/**"], rules: forbid("../view/*") },
);
