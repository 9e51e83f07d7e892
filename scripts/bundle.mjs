// Bundles JavaScript with its packages and their licences. As a program: bundle.mjs INPUT OUTPUT.

import { appendFile, readdir, readFile } from "node:fs/promises";
import { build } from "esbuild";

/** @param {string} folder */
async function licenceIn(folder) {
  const name = (await readdir(folder)).find((file) => /^licen[cs]e/i.test(file));
  if (!name) throw new Error(`${folder} has no licence file.`);
  const text = await readFile(`${folder}/${name}`, "utf8");
  return `/* ${folder.replace(/.*node_modules\//, "")}\n${text.replaceAll("*/", "* /")}*/\n`;
}

/** @param {import("esbuild").BuildOptions} options */
export async function bundle(options) {
  const common = { bundle: true, minify: true, target: "es2022" };
  const { metafile } = await build({ ...common, ...options, logLevel: "warning", metafile: true });
  for (const [output, { inputs }] of Object.entries(metafile.outputs)) {
    const packages = Object.keys(inputs).flatMap(
      (input) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [],
    );
    await appendFile(output, (await Promise.all([...new Set(packages)].map(licenceIn))).join(""));
  }
}

const [, program, input, outfile] = process.argv;
if (program?.endsWith("bundle.mjs") && input)
  await bundle({ entryPoints: [input], outfile, format: "esm" });
