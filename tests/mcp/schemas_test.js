// Every kind of reply, in every revision, against the specification's own JSON schemas.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import Ajv from "ajv";
import Ajv2020 from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

import { binary, sample, sampleArguments, serveArguments } from "./support.js";

const folder = join(process.env.STALLSCOPE_SHARED, "mcp-schemas");
if (!existsSync(folder)) {
  console.log("Skipped: the MCP schemas are absent.");
  process.exit(77);
}

function validator(revision) {
  const schema = JSON.parse(readFileSync(join(folder, `mcp-schema-${revision}.json`)));
  const ajv = addFormats(new (schema.$defs ? Ajv2020 : Ajv)({ strict: false }));
  ajv.addSchema(schema, "mcp");
  return (type, value) => {
    const validate = ajv.getSchema(`mcp#/${schema.$defs ? "$defs" : "definitions"}/${type}`);
    assert.ok(validate(value), `${type}: ${ajv.errorsText(validate.errors)}`);
  };
}

// Returns ask(method, params, type): it checks each message, and the result as that type.
function connect(t, revision) {
  const check = validator(revision);
  const server = spawn(binary, serveArguments(), { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface(server.stdout)[Symbol.asyncIterator]();
  const _meta = { progressToken: 1 };
  if (revision > "2026") {
    _meta["io.modelcontextprotocol/protocolVersion"] = revision;
    _meta["io.modelcontextprotocol/clientCapabilities"] = {};
  }
  t.after(() => server.stdin.end());
  return async (method, params, type) => {
    const request = { jsonrpc: "2.0", id: 0, method, params: { ...params, _meta } };
    server.stdin.write(`${JSON.stringify(request)}\n`);
    for (;;) {
      const message = JSON.parse((await lines.next()).value);
      check("JSONRPCMessage", message);
      if (message.method) {
        check("ProgressNotification", message);
        continue;
      }
      if (type) check(type, message.result);
      else assert.ok(message.error);
      return message.result;
    }
  };
}

for (const revision of ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]) {
  test(revision, async (t) => {
    const ask = connect(t, revision);
    const callTool = (name, values) =>
      ask("tools/call", { name, arguments: values }, "CallToolResult");
    if (revision > "2026") {
      await ask("server/discover", {}, "DiscoverResult");
    } else {
      await ask("initialize", { protocolVersion: revision }, "InitializeResult");
      await ask("ping", {}, "EmptyResult");
    }

    await callTool("import_trace", { path: sample, name: "sample" });
    await callTool("top_kernels", { wrong: 1 });
    for (const tool of (await ask("tools/list", {}, "ListToolsResult")).tools) {
      new Ajv2020({ strict: true }).compile(tool.inputSchema);
      assert.equal((await callTool(tool.name, sampleArguments(tool))).isError, false);
    }

    await ask("resources/templates/list", {}, "ListResourceTemplatesResult");
    for (const { uri } of (await ask("resources/list", {}, "ListResourcesResult")).resources) {
      await ask("resources/read", { uri }, "ReadResourceResult");
    }
    for (const prompt of (await ask("prompts/list", {}, "ListPromptsResult")).prompts) {
      const values = Object.fromEntries(prompt.arguments.map(({ name }) => [name, "sample"]));
      await ask("prompts/get", { name: prompt.name, arguments: values }, "GetPromptResult");
    }
    const ref = { type: "ref/prompt", name: "triage" };
    const argument = { name: "profile", value: "" };
    await ask("completion/complete", { ref, argument }, "CompleteResult");

    await ask("no/such", {});
    await ask("tools/call", { name: "no_such" });
    await ask("resources/read", { uri: "stallscope://nothing" });
  });
}
