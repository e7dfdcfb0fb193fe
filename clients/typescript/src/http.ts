// Send one request of the API, with a deadline, and repeat it while Signoff is unavailable.
import type { Connection } from "./connection.js";
import { describe, SignoffError } from "./errors.js";
import { exact, isObject, parse, validText } from "./json.js";
import { sleep } from "./time.js";
import type { JsonObject, Problem, Routes } from "./views.js";

const RETRY_PAUSES_MS = [250, 500, 1000];
const GATEWAY_ERRORS = [502, 503, 504];

export type Route = Exclude<keyof Routes, "GET /v1/report">; // which answers in CSV
export type Body<R extends Route> = Routes[R] extends { body: infer B } ? B : never;
export type Query<R extends Route> = Routes[R] extends { query: infer Q } ? Q : never;
type Answer<R extends Route> = Routes[R]["answer"];

interface Request<R extends Route> {
  id?: string;
  query?: Query<R>;
  body?: Body<R>;
  headers?: Record<string, string>;
  /** How long Signoff may hold the request, on top of the client's timeout. */
  slowMs?: number;
}

export class Http {
  readonly #connection: Connection;
  readonly signal: AbortSignal | undefined;

  constructor(connection: Connection, signal?: AbortSignal) {
    this.#connection = connection;
    this.signal = signal;
  }

  /** The same connection, whose requests this signal ends. */
  until(signal: AbortSignal | undefined): Http {
    return new Http(this.#connection, signal);
  }

  async fetch<R extends Route>(route: R, request: Request<R> = {}): Promise<Answer<R>> {
    return (await this.send(route, request)).answer;
  }

  /** Every request is safe to repeat, because all its tries carry one request id. */
  async send<R extends Route>(route: R, request: Request<R>): Promise<{ answer: Answer<R>; status: number }> {
    const [method, template] = route.split(" ") as [string, string];
    const url = this.#connection.url + pathOf(template, request.id) + queryOf(request.query ?? {});
    const body = request.body === undefined ? null : JSON.stringify(exact(request.body));
    const headers = {
      Authorization: `Bearer ${this.#connection.token}`,
      "Signoff-Request-Id": crypto.randomUUID(),
      ...(body === null ? {} : { "Content-Type": "application/json" }),
      ...request.headers,
    };
    for (let tried = 0; ; tried++) {
      try {
        const { response, json } = await this.#try(url, { method, headers, body }, request.slowMs ?? 0);
        if (!response.ok || !isView(json)) throw errorIn(response, json);
        return { answer: json as Answer<R>, status: response.status };
      } catch (error) {
        const pauseMs = pauseAfter(error, tried);
        if (pauseMs === undefined) throw error;
        await sleep(pauseMs, this.signal);
      }
    }
  }

  async #try(url: string, init: RequestInit, slowMs: number): Promise<{ response: Response; json: unknown }> {
    this.signal?.throwIfAborted();
    const controller = new AbortController();
    const end = () => {
      controller.abort(new Error("the request timed out"));
    };
    const timer = setTimeout(end, this.#connection.timeoutMs + slowMs);
    this.signal?.addEventListener("abort", end);
    try {
      const response = await fetch(url, { ...init, redirect: "manual", signal: controller.signal });
      return { response, json: parse(await response.text()) };
    } catch (error) {
      this.signal?.throwIfAborted();
      const cause = error instanceof Error ? (error.cause ?? error) : error;
      const why = (cause instanceof Error && cause.message) || describe(cause);
      throw new SignoffError("unavailable", `Signoff at ${new URL(url).origin} did not answer: ${why}.`);
    } finally {
      clearTimeout(timer);
      this.signal?.removeEventListener("abort", end);
    }
  }
}

function pauseAfter(error: unknown, tried: number): number | undefined {
  const pauseMs = RETRY_PAUSES_MS[tried];
  if (!(error instanceof SignoffError) || pauseMs === undefined) return undefined;
  if (error.code === "rate_limited" && (error.retryAfterMs ?? 0) <= 1000) return 1000;
  return error.code === "unavailable" ? pauseMs : undefined;
}

function pathOf(template: string, id: unknown): string {
  return template.replace(/\{\w+\}/, () => {
    if (typeof id !== "string") throw new TypeError(`Pass the proposal's id, which is a string.`);
    if (/^\.*$/.test(id)) throw new SignoffError("not_found", `"${id}" is not a proposal's id.`);
    return encodeURIComponent(validText(id));
  });
}

function queryOf(query: object): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** Another server's 200 must not pass for a proposal, a permit, a page or a check. */
function isView(json: unknown): boolean {
  if (!isObject(json)) return false;
  const has = (...names: string[]) => names.every((name) => typeof json[name] === "string");
  const isCall =
    has("id", "status", "explanation") || has("permit", "proposal_id") || has("effect", "explanation");
  return Array.isArray(json.items) || (isCall && isObject(json.args));
}

function isProblem(json: unknown): json is Problem & JsonObject {
  return isObject(json) && typeof json.code === "string" && typeof json.detail === "string";
}

function errorIn({ status, headers, url }: Response, json: unknown): SignoffError {
  if (!isProblem(json)) {
    const code = GATEWAY_ERRORS.includes(status) ? "unavailable" : "unexpected_response";
    return new SignoffError(code, `The server answered ${status}, but the response is not from Signoff.`);
  }
  const where = status === 401 && url ? ` (Signoff at ${new URL(url).host})` : "";
  const errors = Object.fromEntries((json.errors ?? []).map((it) => [it.field, it.message]));
  const seconds = headers.get("Retry-After") ?? "";
  const retryAfterMs = /^\d+$/.test(seconds) ? Number(seconds) * 1000 : undefined;
  return new SignoffError(json.code, json.detail + where, { errors, retryAfterMs });
}
