import { build } from "esbuild";

/** @type {import("esbuild").BuildOptions} */
const common = { bundle: true, minify: true, outdir: "dist", logLevel: "warning" };

await Promise.all([
  build({
    ...common,
    entryPoints: ["src/extension.ts"],
    platform: "node",
    target: "node20",
    external: ["vscode"],
  }),
  build({ ...common, entryPoints: { chat: "webview/main.ts" }, target: "es2022" }),
  build({ ...common, entryPoints: { chat: "webview/theme.css" } }),
]);
