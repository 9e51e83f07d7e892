import * as vscode from "vscode";
import type { SetUpStep } from "../../web/chat/protocol.js";
import type { Keys } from "./keys.js";
import { mayInterrupt } from "./pickers.js";
import { plainLabel, plainMessage } from "./plain-text.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";
import { setUserSetting, userSetting } from "./settings.js";

const hostedProviders = [
  "anthropic",
  "openai",
  "openrouter",
  "gemini",
  "deepseek",
  "groq",
  "mistral",
  "xai",
];

const keyVariableOf = (provider: string) => `${provider.toUpperCase()}_API_KEY`;

async function ask(step: SetUpStep): Promise<string | undefined> {
  const title = plainLabel(step.title);
  const hint = plainMessage(step.hint ?? "");
  if (!step.options) {
    return vscode.window.showInputBox({
      title,
      prompt: hint,
      value: step.suggestion,
      password: step.secret,
      ignoreFocusOut: true,
    });
  }
  const items = step.options.map(({ value, label, detail }) => ({
    value,
    label: plainLabel(label),
    description: plainLabel(detail),
  }));
  const options = { title, placeHolder: hint, ignoreFocusOut: true };
  return (await vscode.window.showQuickPick(items, options))?.value;
}

/** The first run: the program, a key and a model. */
export class Setup {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly keys: Keys,
  ) {}

  async locateProgram(): Promise<void> {
    const [program] = (await vscode.window.showOpenDialog({ title: "The lockstep program" })) ?? [];
    if (program) await setUserSetting("path", program.fsPath);
  }

  async setUpModel(): Promise<void> {
    if (!(await mayInterrupt(this.server.busy))) return;
    let step = await this.server.request("setup/next", {});
    while (!step.model) {
      const answer = await ask(step);
      if (answer === undefined) return;
      step = await this.server.request("setup/next", { answer });
    }
    await this.server.restart();
    await this.session.request("session/configure", { model: step.model });
    // It would outrank the settings file.
    if (userSetting("model")) await setUserSetting("model", step.model);
  }

  async setKey(): Promise<void> {
    const stored = await this.keys.all();
    const names = new Set([...Object.keys(stored), ...hostedProviders.map(keyVariableOf)]);
    const other = { label: "Another variable…", description: "a provider's apiKeyEnv" };
    const items = [...names].map((label) => ({
      label,
      description: label in stored ? "stored" : "",
    }));
    const chosen = await vscode.window.showQuickPick([...items, other], { title: "API key" });
    const variable = chosen === other ? await this.askForVariable() : chosen?.label;
    const key = variable && (await this.askForKey("Leave it empty to remove the key."));
    if (variable && key !== undefined) await this.storeKey(variable, key);
  }

  private askForVariable(): Thenable<string | undefined> {
    return vscode.window.showInputBox({
      title: "Variable",
      // Lockstep hides variables with such names from commands, whether or not a provider uses them.
      validateInput: (name) =>
        /^\w+_(KEY|TOKEN)$/.test(name) ? undefined : "The name must end in _KEY or _TOKEN.",
    });
  }

  private async askForKey(hint: string): Promise<string | undefined> {
    const prompt = `It is kept in VS Code's secret storage. ${hint}`;
    return (
      await vscode.window.showInputBox({
        title: "Key",
        prompt,
        password: true,
        ignoreFocusOut: true,
      })
    )?.trim();
  }

  private async storeKey(variable: string, key: string): Promise<void> {
    await this.keys.set(variable, key);
    if (await mayInterrupt(this.server.busy)) await this.server.restart();
  }
}
