// JSON values that mean the same to the caller, policy, the digest and the ledger.
import { configure, stringify } from "safe-stable-stringify";
import { describe, invalid } from "./errors.js";
import type { JsonObject } from "./views.js";

const MAX_DEPTH = 32;
const MAX_RESULT_BYTES = 255 * 1024; // A report also carries a permit, within 256 KiB.
const TOO_DEEP = `is nested more than ${MAX_DEPTH} levels deep`;
const NOT_TEXT = /[\0\p{Surrogate}]/gu;

const inOwnOrder = configure({ deterministic: false });

type Path = (string | number)[];

export function isObject(value: unknown): value is JsonObject {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Copy a value, or name the field that JSON would change. A property that is `undefined` counts as absent. */
export function exact(value: unknown, path: Path = []): unknown {
  if (!Array.isArray(value) && !isObject(value)) {
    const problem = scalarProblem(value);
    if (problem) throw invalid(fieldName(path), problem);
    return value;
  }
  if (path.length >= MAX_DEPTH) throw invalid(fieldName(path.slice(0, 3)), TOO_DEEP);
  if (Array.isArray(value)) return Array.from(value, (item, index) => exact(item, [...path, index]));
  const given = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(given.map(([key, item]) => [exact(key, path), exact(item, [...path, key])]));
}

function scalarProblem(value: unknown): string | undefined {
  if (value === null || typeof value === "boolean") return undefined;
  if (typeof value === "string")
    return value.search(NOT_TEXT) < 0 ? undefined : "holds a NUL or a lone surrogate";
  if (typeof value === "number") {
    const limit = Number.MAX_SAFE_INTEGER;
    return Math.abs(value) <= limit ? undefined : `must be a finite number within ±${limit}`;
  }
  const type = typeof value === "object" ? value.constructor.name : typeof value;
  return `has the type ${type}, which is not a JSON value`;
}

function fieldName(path: Path): string {
  const parts = path.map((part) => (typeof part === "number" ? `[${part}]` : `.${part}`));
  return parts.join("").replace(/^\./, "") || "body";
}

/** The JSON form of what a function has returned. It can't be refused, so what has no exact form becomes text. */
export function jsonable(value: unknown): unknown {
  try {
    return coerce(JSON.parse(inOwnOrder(value, spell) ?? "null"), 1);
  } catch (error) {
    return `[a value that has no JSON form: ${validText(describe(error))}]`;
  }
}

function spell(_key: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  if (value instanceof Error) return String(value);
  const isInexact = typeof value === "bigint" || (typeof value === "number" && scalarProblem(value));
  return isInexact ? String(value) : value;
}

function coerce(value: unknown, depth: number): unknown {
  if (typeof value === "string") return validText(value);
  if (typeof value !== "object" || value === null) return value;
  if (depth >= MAX_DEPTH) return `[this ${TOO_DEEP}]`;
  if (Array.isArray(value)) return value.map((item) => coerce(item, depth + 1));
  return Object.fromEntries(
    Object.entries(value).map(([key, it]) => [validText(key), coerce(it, depth + 1)]),
  );
}

export function validText(text: string): string {
  return text.replace(NOT_TEXT, "\ufffd");
}

/** A result as it is kept: whole, or past the size limit its beginning, marked as cut. */
export function storable(result: unknown): unknown {
  const value = jsonable(result);
  const bytes = new TextEncoder().encode(JSON.stringify(value));
  if (bytes.length <= MAX_RESULT_BYTES) return value;
  return { truncated: true, text: new TextDecoder().decode(bytes.slice(0, 64 * 1024), { stream: true }) };
}

export function same(one: unknown, other: unknown): boolean {
  return stringify(one) === stringify(other);
}

export async function fingerprint(value: unknown): Promise<string> {
  const bytes = new TextEncoder().encode(stringify(exact(value)));
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Gives `undefined` for text that is not JSON. */
export function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
