import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["build/", "**/dist/"] },
  {
    files: ["tests/acp/*.mjs", "tests/e2e/**/*.mjs"],
    extends: [js.configs.recommended],
    languageOptions: { globals: { Buffer: "readonly", process: "readonly" } },
  },
  {
    files: ["clients/**/*.{js,mjs,ts}", "tests/clients/**/*.{cjs,mjs}"],
    extends: [js.configs.recommended, typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      eqeqeq: "error",
      // tsc checks names, in JavaScript files too.
      "no-undef": "off",
      "@typescript-eslint/no-confusing-void-expression": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Text must stay text: build nodes with dom.js.",
        })),
      ],
    },
  },
  { files: ["**/*.cjs"], rules: { "@typescript-eslint/no-require-imports": "off" } },
);
