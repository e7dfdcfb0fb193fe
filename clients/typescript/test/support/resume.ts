// Resume a saved run in a process of its own, and print its ending and what it paid.
import { frameworks } from "./agents.ts";
import { agent } from "./gate.ts";

const [name, conversation, saved] = process.argv.slice(2) as [keyof typeof frameworks, string, string];
const paid: number[] = [];
const ending = await frameworks[name]({
  gate: agent,
  conversation,
  saved,
  refund: (args) => paid.push(args.amount_minor),
});
console.log(JSON.stringify({ ...ending, paid }));
