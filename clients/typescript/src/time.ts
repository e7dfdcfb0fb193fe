// Deadlines on a monotonic clock, and pauses that a signal ends.
import { invalid } from "./errors.js";

export class Deadline {
  readonly #at: number;

  constructor(timeoutMs: number) {
    if (typeof timeoutMs !== "number" || !(timeoutMs >= 0)) {
      throw invalid("timeoutMs", "must be a number of milliseconds, and not negative");
    }
    this.#at = performance.now() + timeoutMs;
  }

  get leftMs(): number {
    return Math.max(this.#at - performance.now(), 0);
  }

  hasPassed(): boolean {
    return this.leftMs === 0;
  }
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
  });
  signal?.throwIfAborted();
}
