import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const binary = process.env.STALLSCOPE_BIN;
export const samples = join(process.env.STALLSCOPE_SOURCE, "samples");
export const sample = join(samples, "resnet_dataloader.json.gz");

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "stallscope-test-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const serveArguments = () => ["serve", "--store", join(scratchFolder(), "store")];

// Starts a server on a free loopback port, for the length of the test, and returns its URL.
export async function serveHttp(test) {
  const options = ["--http", "127.0.0.1:0", "--import-dir", samples];
  const server = spawn(binary, [...serveArguments(), ...options]);
  const exited = once(server, "exit");
  test.after(async () => {
    server.kill();
    assert.deepEqual(await exited, [0, null]);
  });
  const [banner] = await once(createInterface(server.stderr), "line");
  server.stderr.pipe(process.stderr);
  return new URL(banner.match(/http:\S+/)[0]);
}

// The least that a tool needs, for a profile named "sample".
export function sampleArguments(tool) {
  const values = { profile: "sample", path: sample, sql: "SELECT 1", answer: "It took 5 ms." };
  const required = Object.fromEntries(
    (tool.inputSchema.required ?? []).map((name) => [name, values[name] ?? "e0"]),
  );
  const special = {
    import_trace: { name: "sample" },
    compare_profiles: { baseline: "sample", profile: "sample" },
  };
  return { ...required, ...special[tool.name] };
}
