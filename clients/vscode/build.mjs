import { bundle } from "../../scripts/bundle.mjs";

const outdir = "dist";

await Promise.all([
  bundle({
    outdir,
    entryPoints: ["src/extension.ts"],
    platform: "node",
    target: "node20",
    external: ["vscode"],
  }),
  bundle({ outdir, entryPoints: { chat: "webview/main.ts" } }),
  bundle({ outdir, entryPoints: { chat: "webview/theme.css" } }),
]);
