// Where Signoff is, and as whom the client speaks.
import { invalid, SignoffError } from "./errors.js";

const DEFAULT_URL = "http://127.0.0.1:8400";
const LONGEST_TIMEOUT_MS = 86_400_000;

export interface GateOptions {
  /** Defaults to SIGNOFF_URL, and then to http://127.0.0.1:8400. */
  url?: string | undefined;
  /** Defaults to SIGNOFF_TOKEN. */
  token?: string | undefined;
  /** The deadline of one try of a request, on top of the time that it asks Signoff to wait. Defaults to 15,000. */
  requestTimeoutMs?: number | undefined;
}

export interface Connection {
  url: string;
  token: string;
  timeoutMs: number;
}

export function connectionOf(options: GateOptions): Connection {
  if (typeof options !== "object") throw new TypeError("Pass options: new Gate({ url, token }).");
  const token = (options.token ?? variable("SIGNOFF_TOKEN") ?? "").trim();
  if (!/^[ -~]+$/.test(token)) {
    throw new SignoffError(
      "unauthenticated",
      "Pass a token or set SIGNOFF_TOKEN; `signoff token create` makes one.",
    );
  }
  const url = options.url || variable("SIGNOFF_URL") || DEFAULT_URL;
  if (!/^https?:\/\/[^@?#]+$/i.test(url) || !URL.canParse(url)) {
    throw invalid("url", `must be a URL such as ${DEFAULT_URL}, with no credentials or query`);
  }
  const timeoutMs = options.requestTimeoutMs ?? 15_000;
  if (!(Number.isFinite(timeoutMs) && timeoutMs > 0 && timeoutMs <= LONGEST_TIMEOUT_MS)) {
    throw invalid("requestTimeoutMs", "must be above 0, and at most a day");
  }
  return { url: url.replace(/\/+$/, ""), token, timeoutMs };
}

/** Some runtimes have no environment. */
function variable(name: string): string | undefined {
  return (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env?.[name];
}
