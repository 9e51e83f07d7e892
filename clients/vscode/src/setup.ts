import * as vscode from "vscode";
import type { Keys } from "./keys.js";
import { chooseModel, mayInterrupt } from "./pickers.js";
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
const localProviders = ["ollama", "llamacpp"];

const apis = [
  { label: "OpenAI Chat Completions", description: "what most servers speak", api: "openai-chat" },
  { label: "OpenAI Responses", api: "openai-responses" },
  { label: "Anthropic Messages", api: "anthropic" },
];

const keyVariableOf = (provider: string) => `${provider.toUpperCase()}_API_KEY`;

function checkAddress(text: string): string | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) return "It must start with https:// or http://.";
  return url.username || url.password ? "Leave the key out: it is asked for next." : undefined;
}

function checkName(name: string): string | undefined {
  if ([...hostedProviders, ...localProviders].includes(name)) return "That is a preset's name.";
  return /^[a-z][a-z0-9_]*$/.test(name) ? undefined : "Use a-z, then also digits and _.";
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
    const own = { label: "Your own endpoint…", description: "by its address", prefix: "" };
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
      own,
      { label: "Another provider", description: "from Lockstep's settings", prefix: "" },
    ];
    const provider = await vscode.window.showQuickPick(items, { title: "Provider" });
    if (!provider) return;
    if (hostedProviders.includes(provider.label)) {
      const key = await this.askForKey("Leave it empty to use the key that Lockstep has already.");
      if (key === undefined) return;
      if (key) await this.storeKey(keyVariableOf(provider.label), key);
    }
    const prefix = provider === own ? await this.addEndpoint() : provider.prefix;
    if (prefix === undefined) return;
    const model = await chooseModel(this.server, this.session.state.model, prefix);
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

  /** Adds a provider to the user's settings, and returns the prefix of its models' names. */
  private async addEndpoint(): Promise<string | undefined> {
    const { showInputBox, showQuickPick } = vscode.window;
    const address = await showInputBox({
      title: "Address",
      prompt: "The base URL, without /chat/completions.",
      placeHolder: "https://llm.example.com/v1",
      ignoreFocusOut: true,
      validateInput: checkAddress,
    });
    if (!address) return undefined;
    const kind = await showQuickPick(apis, { title: "API", ignoreFocusOut: true });
    if (!kind) return undefined;
    const key = await this.askForKey("Leave it empty if the endpoint needs none.");
    if (key === undefined) return undefined;
    const name = await showInputBox({
      title: "Name",
      prompt: "Its models will be called NAME/MODEL.",
      value: "custom",
      ignoreFocusOut: true,
      validateInput: checkName,
    });
    if (!name || !(await mayInterrupt(this.session))) return undefined;

    const apiKeyEnv = key ? keyVariableOf(name) : undefined;
    await this.keys.set(keyVariableOf(name), key);
    const baseUrl = address.trim().replace(/\/(chat\/completions|responses|messages)\/?$/, "");
    const settings = userSetting("settings");
    const providers = {
      ...(settings?.providers as object | undefined),
      [name]: { api: kind.api, baseUrl, apiKeyEnv },
    };
    await setUserSetting("settings", { ...settings, providers });
    await this.server.restart();
    return `${name}/`;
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
