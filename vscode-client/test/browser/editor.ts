// A real VS Code (code-server in Chromium) with the packaged extension and the real server, in
// scratch folders. tests/editors/vscode/ supplies the programs and the scripted model.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { type Browser, chromium, type Locator, type Page } from "playwright-core";

const PATIENCE_MS = 90_000;
const DEFAULT_SIDE_BAR_WIDTH = 300;

// VS Code follows these media features, so a theme can be changed without disturbing the page.
const THEMES = [
  ["light", "vscode-light", { colorScheme: "light", forcedColors: "none" }],
  ["contrast", "vscode-high-contrast", { colorScheme: "dark", forcedColors: "active" }],
  ["dark", "vscode-dark", { colorScheme: "dark", forcedColors: "none" }],
] as const;

const QUIET_WORKBENCH = {
  "workbench.startupEditor": "none",
  "window.autoDetectColorScheme": true,
  "workbench.preferredDarkColorTheme": "Dark Modern",
  "workbench.preferredLightColorTheme": "Light Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.tips.enabled": false,
  "workbench.hover.delay": 1e7,
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "files.autoSave": "off",
  "git.enabled": false,
  "telemetry.telemetryLevel": "off",
  "extensions.autoCheckUpdates": false,
  "extensions.autoUpdate": false,
  "extensions.ignoreRecommendations": true,
};

export function required(variable: string): string {
  const value = process.env[variable];
  if (!value)
    throw new Error(`${variable} is not set: run this through pytest tests/editors/vscode`);
  return value;
}

/** Retries an assertion until it holds. */
export async function eventually(check: () => unknown): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      await check();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await delay(100);
    }
  }
}

export class Editor {
  // Not under /tmp, which the sandbox lets commands write to.
  readonly root = mkdtempSync(join(homedir(), ".cache", "treadle-tests", "vscode-"));
  // A killed VS Code leaves its sockets behind. Their paths must be short.
  private readonly sockets = mkdtempSync(join(tmpdir(), "vscode-"));
  page!: Page;
  private url = "";
  private codeServer: ChildProcess | undefined;
  private browser: Browser | undefined;

  get chat() {
    return this.page
      .frameLocator('iframe.webview.ready[src*="extensionId=treadle.treadle"]')
      .frameLocator("#active-frame");
  }

  get box(): Locator {
    return this.chat.getByRole("textbox", { name: "Message" });
  }

  path(name: string): string {
    return join(this.root, name);
  }

  read(name: string): string {
    return readFileSync(this.path(name), "utf8");
  }

  write(name: string, text: string): void {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text);
  }

  async launch(settings: object, ...flags: string[]): Promise<void> {
    this.write("data/User/settings.json", JSON.stringify({ ...QUIET_WORKBENCH, ...settings }));
    // A remote window may pass over the user's own file for settings that are scoped to the machine.
    const ours = Object.entries(settings).filter(([name]) => name.startsWith("treadle."));
    this.write("data/Machine/settings.json", JSON.stringify(Object.fromEntries(ours)));
    this.write("home/.keep", "");
    const programs = dirname(required("TREADLE_TEST_CODE_SERVER"));
    const env = {
      // Its launcher runs the first `node` on PATH.
      PATH: `${programs}:/usr/bin:/bin`,
      HOME: this.path("home"),
      CODEX_HOME: this.path("codex"),
      XDG_RUNTIME_DIR: this.sockets,
      LANG: "C.UTF-8",
      // The model picker asks Ollama and LM Studio for their models. Here neither has any.
      CODEX_OSS_BASE_URL: new URL("/absent", required("TREADLE_TEST_MODEL_URL")).href,
      EXTENSIONS_GALLERY: "{}",
    };
    const folders = ["--user-data-dir", this.path("data"), "--extensions-dir", this.path("ext")];
    execFileSync("code-server", [...folders, "--install-extension", resolve("treadle.vsix")], {
      env,
    });
    const serving = ["--auth", "none", "--bind-addr", "127.0.0.1:0"];
    const quiet = ["--disable-telemetry", "--disable-update-check"];
    const codeServer = spawn("code-server", [...folders, ...serving, ...quiet, ...flags], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    this.codeServer = codeServer;
    // It has its own process group, which an interrupt of the tests would not reach.
    for (const signal of ["SIGINT", "SIGTERM"]) {
      process.once(signal, () => void this.close().finally(() => process.exit(1)));
    }
    for await (const line of createInterface(codeServer.stdout)) {
      this.url = /listening on (http\S+)/.exec(line)?.[1] ?? "";
      if (this.url) break;
    }
    codeServer.stdout.resume();
    this.browser = await chromium.launch({
      executablePath: required("TREADLE_TEST_CHROMIUM"),
      args: ["--disable-gpu", "--disable-quic"],
      handleSIGINT: false,
      handleSIGTERM: false,
    });
    const context = await this.browser.newContext({
      colorScheme: "dark",
      viewport: { width: 1360, height: 860 },
    });
    context.setDefaultTimeout(PATIENCE_MS);
    context.on("dialog", (dialog) => void dialog.accept());
    this.page = await context.newPage();
  }

  async open(kind: "folder" | "workspace", name: string): Promise<void> {
    await this.page.goto(`${this.url}?${kind}=${encodeURIComponent(this.path(name))}`, {
      waitUntil: "commit",
    });
  }

  /** By the browser's own button, which gives VS Code no time to store its state. */
  async reloadPage(): Promise<void> {
    await this.page.reload({ waitUntil: "commit" });
    await this.revealChat();
  }

  /** A page opens with the side bar that VS Code last stored, which may be an earlier test's. */
  private async revealChat(): Promise<void> {
    const tab = this.page.locator('.activitybar li:has(a[aria-label^="Treadle"])');
    await eventually(async () => {
      if ((await tab.getAttribute("aria-selected")) !== "true") await tab.click();
      await this.box.waitFor({ timeout: 5000 });
    });
  }

  /** Another page on the same workspace, which has its own extension host and server. */
  async inSecondWindow(body: (second: Editor) => Promise<void>): Promise<void> {
    const second = Object.create(this) as Editor;
    second.page = await this.page.context().newPage();
    try {
      await second.page.goto(this.page.url(), { waitUntil: "commit" });
      await second.reporting(async () => {
        await second.revealChat();
        await body(second);
      });
    } finally {
      await second.page.close();
    }
  }

  async close(): Promise<void> {
    await this.browser?.close();
    if (this.codeServer?.pid) {
      process.kill(-this.codeServer.pid, "SIGKILL");
      await once(this.codeServer, "exit");
    }
    for (const folder of [this.root, this.sockets]) {
      rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
    }
  }

  /** Shows the view if it is hidden, and hides it if it is shown. */
  async toggleChat(): Promise<void> {
    await this.page.locator('.activitybar li:has(a[aria-label^="Treadle"])').click();
  }

  async resizeSideBar(width = DEFAULT_SIDE_BAR_WIDTH): Promise<void> {
    const bar = await this.page.locator(".part.sidebar").boundingBox();
    if (!bar) throw new Error("The side bar is hidden.");
    await this.page.mouse.move(bar.x + bar.width, 400);
    await this.page.mouse.down();
    await this.page.mouse.move(bar.x + width, 400, { steps: 4 });
    await this.page.mouse.up();
    await this.page.mouse.move(0, 0);
  }

  /** Quick Open closes if a view that is still loading takes the focus, so it may need reopening. */
  private async quickOpen(text: string, row: Locator): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        const input = this.page.locator(".quick-input-box input");
        if (tries === 1 || !(await input.isVisible())) {
          await this.page.locator(".command-center-center").click();
        }
        await input.fill(text, { timeout: 10_000 });
        await row.click({ timeout: 20_000 });
        return;
      } catch (error) {
        if (tries === 4) throw error;
      }
    }
  }

  async command(title: string): Promise<void> {
    await this.quickOpen(`>${title}`, this.choice(title));
  }

  async openFile(name: string): Promise<void> {
    const rows = this.page.locator(`.quick-input-list .monaco-list-row[aria-label^="${name}"]`);
    // By its whole path, since Quick Open's list of files may be older than the file.
    await this.quickOpen(this.path(`shop/${name}`), rows.first());
    await this.page.locator(`.tab.active[data-resource-name="${name}"]`).waitFor();
    await this.page.locator(".editor-instance .monaco-editor.focused").waitFor();
  }

  async fillPicker(text: string): Promise<void> {
    await this.page.locator(".quick-input-box input").fill(text);
  }

  async answerPicker(prompt: string, text: string): Promise<void> {
    await this.page.locator(".quick-input-message", { hasText: prompt }).waitFor();
    await this.fillPicker(text);
    await this.page.keyboard.press("Enter");
  }

  choice(text: string): Locator {
    return this.page.locator(".quick-input-list .monaco-list-row", { hasText: text }).first();
  }

  async choose(text: string): Promise<void> {
    await this.choice(text).click();
  }

  button(name: string | RegExp): Locator {
    return this.chat.getByRole("button", { name, exact: true }).last();
  }

  async send(text: string): Promise<void> {
    await this.chat.getByText("Restarting Treadle").waitFor({ state: "detached" });
    await this.box.fill(text);
    await this.box.press("Enter");
  }

  async sees(text: string | RegExp, selector = ".row.message"): Promise<void> {
    await this.chat.locator(selector, { hasText: text }).last().waitFor();
  }

  async rests(): Promise<void> {
    await this.chat.locator(".activity, .prompt, .unseen").first().waitFor({ state: "detached" });
  }

  async newThread(): Promise<void> {
    await this.page.getByRole("button", { name: "New Thread" }).click();
    await this.chat.locator(".greeting").waitFor();
  }

  async setPermissions(label: string): Promise<void> {
    await this.button(/^Permissions/).click();
    await this.choose(label);
    await this.button(`Permissions: ${label}`).waitFor();
  }

  /** code-server sends loopback addresses to its own proxy, so the tab is led to the issuer here. */
  async signIn(button: Locator): Promise<void> {
    const popup = this.page.context().waitForEvent("page");
    await button.click();
    const link = this.page.locator(".notification-toast a", { hasText: "sign in" });
    const address = await link.getAttribute("href");
    const tab = await popup;
    await tab.goto(address ?? "");
    await tab.close();
  }

  lens(name: string): Locator {
    return this.page.locator(".monaco-diff-editor .modified .codelens-decoration a", {
      hasText: name,
    });
  }

  /** With TREADLE_TEST_SCREENSHOTS naming a folder, saves this state there in three themes. */
  async photograph(name: string): Promise<void> {
    const folder = process.env["TREADLE_TEST_SCREENSHOTS"];
    if (!folder) return;
    // To see the theme's own colours, not the system's.
    await this.chat.locator("html").evaluate((html) => (html.style.forcedColorAdjust = "none"));
    for (const [look, bodyClass, media] of THEMES) {
      await this.page.emulateMedia(media);
      await this.chat.locator(`body.${bodyClass}`).waitFor();
      await delay(500);
      await this.page.screenshot({ path: join(folder, `${name}-${look}.png`) });
    }
  }

  /** Runs a test's body, and on failure says what the chat showed. */
  async reporting(body: () => Promise<void>): Promise<void> {
    try {
      await body();
    } catch (error) {
      const folder = process.env["TREADLE_TEST_SCREENSHOTS"];
      if (folder) await this.page.screenshot({ path: join(folder, `failed-${Date.now()}.png`) });
      const shown = await this.chat.locator("body").innerText({ timeout: 5000 }).catch(String);
      console.error(`${String(error).slice(0, 1000)}\nThe chat showed:\n${shown.slice(-1500)}`);
      throw error;
    }
  }
}
