// Asks the three main questions about a profile, through the official MCP client over stdio.
// Usage: node tests/mcp/ask.js STALLSCOPE STORE PROFILE     (after `npm ci` in tests/mcp)
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [binary, store, profile] = process.argv.slice(2);
if (!profile) {
  console.error("Usage: node ask.js STALLSCOPE STORE PROFILE");
  process.exit(2);
}

const client = new Client({ name: "ask", version: "1" });
await client.connect(
  new StdioClientTransport({
    command: binary,
    args: ["serve", "--store", store],
    env: process.env,
  }),
);
const answers = {};
for (const name of ["gpu_busy_verdict", "top_stalls", "kernel_attribution"]) {
  const reply = await client.callTool({ name, arguments: { profile } });
  answers[name] = reply.isError ? { error: reply.content[0].text } : reply.structuredContent;
  if (reply.isError) process.exitCode = 1;
}
await client.close();
console.log(JSON.stringify(answers, null, 2));
