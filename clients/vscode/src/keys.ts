import type * as vscode from "vscode";

const secretName = "lockstep.keys.v1";

/** API keys by the name of their variable. They reach the server in its environment, and nothing else. */
export class Keys {
  constructor(private readonly secrets: vscode.SecretStorage) {}

  async all(): Promise<Record<string, string>> {
    return JSON.parse((await this.secrets.get(secretName)) ?? "{}") as Record<string, string>;
  }

  /** An empty key removes it. */
  async set(variable: string, key: string): Promise<void> {
    const entries = Object.entries({ ...(await this.all()), [variable]: key }).filter(
      ([, value]) => value,
    );
    await this.secrets.store(secretName, JSON.stringify(Object.fromEntries(entries)));
  }
}
