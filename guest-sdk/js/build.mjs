// Bundles a module with the SDK and makes a component: build.mjs TOOLS MAIN KIND WIT OUTPUT.

import { writeFileSync } from "node:fs";
import { createRequire, SourceMap } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

const [tools = "", main = "", kind = "", wit = "", output = ""] = process.argv.slice(2);
const require = createRequire(join(tools, "package.json"));
const sdk = join(dirname(fileURLToPath(import.meta.url)), "src");
const folder = dirname(main);

/** @returns {Promise<string>} */
async function bundle() {
  const exported = { filter: "filtering", output: "delivering", source: "polling" }[kind];
  const { outputFiles } = await require("esbuild").build({
    stdin: {
      // The driver comes first, since it sets the globals that the module may use as it loads.
      contents: `import { ${exported} as driver } from ${JSON.stringify(join(sdk, "driver.ts"))};
        import module from ${JSON.stringify(main)};
        export const ${exported} = driver(module);`,
      resolveDir: folder,
    },
    absWorkingDir: folder,
    alias: { weir: join(sdk, "index.ts") },
    external: ["weir:plugin/*"],
    bundle: true,
    format: "esm",
    // Of a package's builds, the one for browsers needs the least from its surroundings.
    platform: "browser",
    target: "es2023",
    outfile: "bundle.js",
    sourcemap: "external",
    sourcesContent: false,
    write: false,
    logLevel: "warning",
  });
  const [map, code] = outputFiles.map((/** @type {{text: string}} */ file) => file.text);
  const sources = new SourceMap(JSON.parse(map));
  const places = code.split("\n").map((/** @type {string} */ line, /** @type {number} */ at) => {
    const entry = sources.findEntry(at, Math.max(line.search(/\S/), 0));
    if (!("originalSource" in entry) || entry.originalSource === "<stdin>") return null;
    const file = resolve(folder, decodeURIComponent(entry.originalSource));
    return file.startsWith(sdk) ? null : `${relative(folder, file)}:${entry.originalLine + 1}`;
  });
  return `${code}\nvar weirPlaces = ${JSON.stringify(places)};\n`;
}

// esbuild has printed its errors.
const jsSource = await bundle().catch((error) =>
  "errors" in error ? process.exit(1) : Promise.reject(error),
);
try {
  const options = { witPath: wit, world: `text-${kind}`, jsSource, sync: true };
  writeFileSync(output, (await require("componentize-qjs").componentize(options)).component);
} catch (error) {
  process.stderr.write(`the module failed as it was loaded: ${String(error)}\n`);
  process.exit(1);
}
