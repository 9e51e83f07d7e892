import * as vscode from "vscode";
import type { Keys } from "./keys.js";
import { chooseModel, mayInterrupt } from "./pickers.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";
import { setUserSetting } from "./settings.js";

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
const localProviders = ["ollama", "llamacpp"];

const keyVariableOf = (provider: string) => `${provider.toUpperCase()}_API_KEY`;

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
    const items = [
      ...hostedProviders.map((name) => ({
        label: name,
        description: "needs an API key",
        prefix: `${name}/`,
      })),
      ...localProviders.map((name) => ({
        label: name,
        description: "runs on this machine",
        prefix: `${name}/`,
      })),
      { label: "Another provider", description: "from Lockstep's settings", prefix: "" },
    ];
    const provider = await vscode.window.showQuickPick(items, { title: "Provider" });
    if (!provider) return;
    if (hostedProviders.includes(provider.label)) {
      const key = await this.askForKey("Leave it empty to use the key that Lockstep has already.");
      if (key === undefined) return;
      if (key) await this.storeKey(keyVariableOf(provider.label), key);
    }
    const model = await chooseModel(this.server, this.session.state.model, provider.prefix);
    if (!model) return;
    await this.session.request("session/configure", { model });
    await setUserSetting("model", model);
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
    if (await mayInterrupt(this.session)) await this.server.restart();
  }
}
