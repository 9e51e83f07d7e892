// Lets a Python test call Playwright: one JSON request a line in, one reply a line out.

import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

/** @type {object[]} */
const handles = [chromium];

/** @param {unknown} value */
function encode(value) {
  const isData =
    typeof value !== "object" ||
    value === null ||
    Array.isArray(value) ||
    value.constructor === Object;
  return isData ? { value: value ?? null } : { handle: handles.push(value) - 1 };
}

/** @type {(key: string, value: { $handle?: number } | null) => unknown} */
const decode = (_, value) => (value?.$handle === undefined ? value : handles[value.$handle]);

/** @param {string} line */
async function answer(line) {
  /** @type {unknown} */
  const parsed = JSON.parse(line, decode);
  const { handle, name, args } = /** @type {{ handle: number, name: string, args: unknown[] }} */ (
    parsed
  );
  const target = handles[handle] ?? {};
  /** @type {unknown} */
  const member = Reflect.get(target, name);
  if (member === undefined) throw new Error(`Playwright has no "${name}" here`);
  return encode(typeof member === "function" ? await Reflect.apply(member, target, args) : member);
}

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await answer(line).catch((/** @type {unknown} */ error) => ({
    error: String(error),
  }));
  console.log(JSON.stringify(reply));
}
process.exit();
