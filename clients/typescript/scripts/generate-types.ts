// Write src/openapi.ts from the gate at SIGNOFF_URL. With --check, fail if the file differs instead.
import { readFile, writeFile } from "node:fs/promises";
import openapiTS, { astToString, type OpenAPI3 } from "openapi-typescript";

interface Content {
  content?: Record<string, { schema: object } | undefined>;
}
interface Operation {
  parameters?: { name: string; in: string; schema: object }[];
  requestBody?: Content;
  responses: Record<string, Content | undefined>;
}
interface Document {
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: object };
}

const FILE = new URL("../src/openapi.ts", import.meta.url);
const HEADER = "// Generated from /openapi.json by `npm run generate`. Don't edit it.\n\n";

function objectOf(properties: Record<string, object | undefined>): object {
  const given = Object.entries(properties).filter(([, schema]) => schema);
  return { type: "object", properties: Object.fromEntries(given), required: given.map(([name]) => name) };
}

/** The tool repeats every error for every route, so a route is reduced to its query, body and answer. */
function routeOf({ parameters = [], requestBody, responses }: Operation): object {
  const jsonOf = (part?: Content) => part?.content?.["application/json"]?.schema;
  const query = parameters.filter((it) => it.in === "query").map((it) => [it.name, it.schema] as const);
  return objectOf({
    query: query.length ? { type: "object", properties: Object.fromEntries(query) } : undefined,
    body: jsonOf(requestBody),
    answer: jsonOf(responses["201"] ?? responses["200"]),
  });
}

const url = process.env.SIGNOFF_URL ?? "http://127.0.0.1:8400";
const response = await fetch(`${url}/openapi.json`, { signal: AbortSignal.timeout(30_000) });
if (!response.ok) throw new Error(`${response.url} answered ${response.status}.`);
const document = (await response.json()) as Document;

const routes = Object.entries(document.paths)
  .filter(([path]) => path.startsWith("/v1/"))
  .flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, it]) => [`${method.toUpperCase()} ${path}`, routeOf(it)] as const),
  );
const schemas = { ...document.components.schemas, Routes: objectOf(Object.fromEntries(routes)) };
const reduced = { ...document, paths: {}, components: { schemas } } as unknown as OpenAPI3;
const types = astToString(await openapiTS(reduced, { defaultNonNullable: false }), {
  formatOptions: { removeComments: true },
});
const text = HEADER + types.replace(/\{\n\s*(\[key: string\]: \w+);\n\s*\}/g, "{ $1 }");

if (!process.argv.includes("--check")) {
  await writeFile(FILE, text);
} else if ((await readFile(FILE, "utf8")) !== text) {
  console.error("src/openapi.ts differs from the gate's OpenAPI document. Run `npm run generate`.");
  process.exitCode = 1;
}
