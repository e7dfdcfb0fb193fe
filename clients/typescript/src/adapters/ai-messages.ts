// Find tool calls in the AI SDK's messages.
import type { ModelMessage, ToolCallPart } from "ai";

export interface PausedCall {
  call: ToolCallPart;
  approvalId: string;
  hasResponse: boolean;
  /** The messages that the model had when it made the call. */
  before: ModelMessage[];
}

function partsOf(messages: ModelMessage[]) {
  return messages.flatMap(({ content }) => (typeof content === "string" ? [] : [...content]));
}

/** The calls of the model's last step that asked for approval, and have no result yet. */
export function pausedCalls(messages: ModelMessage[]): PausedCall[] {
  const at = Math.max(
    messages.findLastIndex(({ role }) => role !== "tool"),
    0,
  );
  const [before, parts] = [messages.slice(0, at), partsOf(messages.slice(at))];
  return parts
    .filter((part) => part.type === "tool-approval-request")
    .flatMap(({ approvalId, toolCallId }) => {
      const call = parts
        .filter((it) => it.type === "tool-call")
        .findLast((it) => it.toolCallId === toolCallId);
      if (!call || parts.some((it) => it.type === "tool-result" && it.toolCallId === toolCallId)) return [];
      const hasResponse = parts.some(
        (it) => it.type === "tool-approval-response" && it.approvalId === approvalId,
      );
      return [{ call, approvalId, hasResponse, before }];
    });
}

/** Models reuse ids. Counting only this id's earlier uses keeps a key the same when other messages are pruned. */
export function earlierUses(toolCallId: string, before: ModelMessage[]): number {
  return partsOf(before).filter((it) => it.type === "tool-call" && it.toolCallId === toolCallId).length;
}

/** The SDK reads approval responses only from the last message. */
export function withApprovals(messages: ModelMessage[], paused: PausedCall[]): ModelMessage[] {
  if (!paused.length) return [...messages];
  const added = paused.map(({ approvalId }) => ({
    type: "tool-approval-response" as const,
    approvalId,
    approved: true,
  }));
  const last = messages.at(-1);
  if (last?.role !== "tool") return [...messages, { role: "tool", content: added }];
  return [...messages.slice(0, -1), { ...last, content: [...last.content, ...added] }];
}
