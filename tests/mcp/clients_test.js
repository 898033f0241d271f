// The official SDK clients, of both generations and eras, on both transports.
import assert from "node:assert/strict";
import { test } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { binary, sample, sampleArguments, serveArguments, serveHttp } from "./support.js";

const second = { Client: v2.Client, Stdio: StdioV2, Http: v2.StreamableHTTPClientTransport };
const clients = {
  v1: { Client: ClientV1, Stdio: StdioV1, Http: HttpV1 },
  "v2 with a handshake": { ...second, revision: "2025-11-25" },
  "v2 negotiating": {
    ...second,
    options: { versionNegotiation: { mode: "auto" } },
    revision: "2026-07-28",
  },
};

async function importWithProgress(client) {
  const reports = [];
  const params = { name: "import_trace", arguments: { path: sample, name: "sample" } };
  const options = { onprogress: (report) => reports.push(report) };
  const reply = await (client instanceof ClientV1
    ? client.callTool(params, undefined, options)
    : client.callTool(params, options));
  assert.equal(reply.structuredContent.profile, "sample");
  assert.ok(reports.length > 0);
}

async function callEveryTool(client) {
  const results = {};
  for (const tool of (await client.listTools()).tools) {
    const reply = await client.callTool({ name: tool.name, arguments: sampleArguments(tool) });
    assert.equal(reply.isError, false, reply.content[0].text);
    assert.deepEqual(JSON.parse(reply.content[0].text), reply.structuredContent);
    results[tool.name] = reply.structuredContent;
  }
  // The sample is a training job that waits for its data loader.
  assert.equal(results.gpu_busy_verdict.verdict, "host_bound");
  assert.equal(results.list_profiles.profiles[0].name, "sample");
  assert.ok(results.kernel_attribution.rows.length > 0);
}

async function readTheRest(client) {
  const { resources } = await client.listResources();
  assert.ok(resources.length > 0);
  for (const { uri } of resources) {
    assert.match((await client.readResource({ uri })).contents[0].text, /^# /);
  }
  const prompt = await client.getPrompt({ name: "triage", arguments: { profile: "sample" } });
  assert.match(prompt.messages[0].content.text, /sample/);
  assert.match(client.getInstructions(), /triage/);
}

for (const [name, sdk] of Object.entries(clients)) {
  for (const transport of ["stdio", "HTTP"]) {
    test(`${name} on ${transport}`, async (t) => {
      const client = new sdk.Client({ name: "test", version: "1" }, sdk.options);
      const errors = [];
      client.onerror = (error) => errors.push(error.message);
      await client.connect(
        transport === "HTTP"
          ? new sdk.Http(await serveHttp(t))
          : new sdk.Stdio({ command: binary, args: serveArguments(), env: process.env }),
      );
      try {
        assert.equal(client.getNegotiatedProtocolVersion?.(), sdk.revision);
        await importWithProgress(client);
        await callEveryTool(client);
        await readTheRest(client);
        const mistaken = await client.callTool({ name: "top_kernels", arguments: {} });
        assert.equal(mistaken.isError, true);
        // The SDKs handle a response before a notification that was read together with it.
        assert.deepEqual(errors.filter((error) => !/progress notification/.test(error)), []);
      } finally {
        await client.close();
      }
    });
  }
}
