// The official conformance suite. Its other scenarios call fixture tools that a product lacks.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { scratchFolder, serveHttp } from "./support.js";

const suite = join(import.meta.dirname, "node_modules/.bin/conformance");
const bothEras = [
  "tools-list",
  "resources-list",
  "prompts-list",
  "completion-complete",
  "dns-rebinding-protection",
  "server-sse-multiple-streams",
];
const scenarios = {
  "2025-11-25": [...bothEras, "server-initialize", "ping"],
  "2026-07-28": [
    ...bothEras,
    "server-stateless",
    "caching",
    "http-header-validation",
    "sep-2164-resource-not-found",
  ],
};
const checksThatNeedFixtures = [
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
  "sep-2575-http-server-no-independent-requests-on-stream",
  "sep-2575-server-no-log-without-loglevel",
];

for (const [revision, names] of Object.entries(scenarios)) {
  test(revision, async (t) => {
    const output = scratchFolder();
    const options = ["--url", await serveHttp(t), "--requirements", revision, "-o", output];
    await once(spawn(process.execPath, [suite, "server", ...options], { stdio: "ignore" }), "exit");

    for (const name of names) {
      const folder = readdirSync(output).find((entry) => entry.startsWith(`server-${name}-2`));
      const checks = JSON.parse(readFileSync(join(output, folder, "checks.json")));
      const faults = checks.filter(
        ({ id, status }) =>
          ["FAILURE", "WARNING"].includes(status) && !checksThatNeedFixtures.includes(id),
      );
      const passed = checks.filter(({ status }) => status === "SUCCESS").length;
      assert.deepEqual(faults, [], name);
      assert.ok(passed > 0, `${name} checked nothing`);
      t.diagnostic(`${name}: ${passed} passed`);
    }
  });
}
