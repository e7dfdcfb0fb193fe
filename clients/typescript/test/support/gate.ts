// The real gate that tests/slow/test_typescript.py has started, and a stand-in for the network before it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Gate, type Proposal } from "signoff-client";

assert(process.env.SIGNOFF_TEST_GATE, "Run these tests through pytest tests/slow/test_typescript.py.");
export const { url, tokens, order } = JSON.parse(process.env.SIGNOFF_TEST_GATE) as {
  url: string;
  tokens: Record<"agent" | "lead" | "lead2" | "other_agent" | "operator", string>;
  /** An order that the provider knows. */
  order: string;
};
export const agent = new Gate({ url, token: tokens.agent });
export const lead = new Gate({ url, token: tokens.lead });

export const [ALLOWED, ASKED, DENIED] = [100, 48_700, 900_000];

export function refundArgs(amount_minor = ASKED) {
  return { order_id: crypto.randomUUID() as string, amount_minor, currency: "RUB" };
}
export type Refund = ReturnType<typeof refundArgs>;

export function keyed() {
  return { key: crypto.randomUUID(), reason: "Arrived broken" };
}

export async function until<T>(condition: () => Promise<T | undefined>): Promise<T> {
  const signal = AbortSignal.timeout(60_000);
  for (;;) {
    const found = await condition();
    if (found) return found;
    await setTimeout(50, undefined, { signal });
  }
}

export async function proposalsOf({ order_id }: Refund): Promise<Proposal[]> {
  return (await agent.list({ limit: 500 })).items.filter((it) => it.args.order_id === order_id);
}

export async function pending(args: Refund): Promise<Proposal> {
  return until(async () => (await proposalsOf(args)).find((it) => it.status === "pending"));
}

export async function approve({ id, digest }: Proposal): Promise<void> {
  await lead.approve(id, { digest });
}

/** `lead` changes the amount, so another approver must approve it. */
export async function lower({ id, digest, args }: Proposal, amount_minor: number): Promise<void> {
  const revised = await lead.revise(id, { ...args, amount_minor }, { digest });
  await new Gate({ url, token: tokens.lead2 }).approve(revised.id, { digest: revised.digest });
}

/** As an operator, hold this requester's calls. It returns the function that lifts the pause. */
export async function pause(requester: string): Promise<() => Promise<void>> {
  async function send(method: string, query: string, body?: string) {
    const headers = { Authorization: `Bearer ${tokens.operator}` };
    assert((await fetch(`${url}/v1/pauses${query}`, { method, headers, body })).ok);
  }
  await send("POST", "", JSON.stringify({ requester }));
  return () => send("DELETE", `?requester=${requester}`);
}

type Fault =
  "drop" | "lose the answer" | "hang" | { status: number; body: unknown; headers?: Record<string, string> };

/** A client whose requests meet the fault that `choose` gives for each, or else reach the gate. */
export async function through(
  t: TestContext,
  choose: (request: IncomingMessage, index: number) => Fault | undefined,
  requestTimeoutMs?: number,
) {
  const seen: IncomingMessage[] = [];
  async function serve(request: IncomingMessage, response: ServerResponse) {
    const fault = choose(request, seen.push(request) - 1);
    if (fault === "hang") return;
    if (fault === "drop") return response.destroy();
    if (typeof fault === "object")
      return response.writeHead(fault.status, fault.headers).end(JSON.stringify(fault.body));
    const names = ["authorization", "idempotency-key", "signoff-request-id"];
    const headers = names.flatMap((name): [string, string][] =>
      name in request.headers ? [[name, String(request.headers[name])]] : [],
    );
    const body = (await text(request)) || null;
    const answer = await fetch(url + String(request.url), { method: request.method, headers, body });
    const content = await answer.text();
    return fault ? response.destroy() : response.writeHead(answer.status).end(content);
  }
  const server = createServer((request, response) => void serve(request, response)).listen(0, "127.0.0.1");
  t.after(() => {
    server.close().closeAllConnections();
  });
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  return { gate: new Gate({ url: `http://127.0.0.1:${port}`, token: tokens.agent, requestTimeoutMs }), seen };
}
