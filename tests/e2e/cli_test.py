"""The command line, the demo, and what every tool owes its callers."""

import json
import subprocess

import harness
from mcp_peer import StdioPeer, initialize, request
from planted_job import Job

SAMPLE = harness.SOURCE / "samples/pageable_copy.json.gz"
REPLY_BYTES = 8000


class CommandLine(harness.StoreTest):
    def test_spellings_of_one_call_agree(self):
        expected = self.tool("top_kernels", SAMPLE, start_ms=1)
        self.env["STALLSCOPE_STORE"] = str(self.scratch / "unused")
        store = ["--store", self.store]
        for words in [
            ["top-kernels", "pageable_copy", "--start-ms", "1", "--json", *store],
            [*store, "--json", "top_kernels", "--start_ms=1", "--profile", "pageable_copy"],
            ["top-kernels", "--json", *store, "--start-ms", "1", "--", SAMPLE],
        ]:
            self.assertEqual(json.loads(self.run_cli(*words).stdout), expected)

    def test_mistakes_go_to_stderr_with_their_status(self):
        for words, status, advice in [
            (["tirage"], 2, "--help"),
            (["triage"], 2, "--profile is required"),
            (["triage", "a", "b"], 2, 'unexpected argument "b"'),
            (["triage", "a", "--bogus"], 2, "unknown option --bogus"),
            (["triage", "a", "--device"], 2, "needs a value"),
            (["triage", "a", "--start-ms", "soon"], 2, "--start-ms must be a number"),
            (["serve", "extra"], 2, "unexpected argument"),
            (["serve", "--http", "nowhere"], 1, "127.0.0.1:8080"),
            (["triage", "absent"], 1, "absent"),
            (["triage", self.scratch / "absent.json"], 1, "absent.json"),
        ]:
            with self.subTest(words):
                done = self.run_cli(*words, check=False)
                self.assertEqual((done.returncode, done.stdout), (status, ""))
                self.assertIn(advice, done.stderr)

    def test_text_has_units_and_no_control_characters(self):
        job = Job()
        job.gpu("clear\x1b[2J\x9b\u202e\nscreen", 2, 1500)
        text = self.run_cli("top-kernels", job.write(self.scratch / "t.json")).stdout
        self.assertIn(r"clear\x1b[2J\u009b\u202e\x0ascreen", text)
        self.assertIn("1.50 ms", text)

    def test_help_comes_from_the_table(self):
        self.assertIn("compare-profiles", self.run_cli("--help").stdout)
        self.assertIn("--fail-over PERCENT", self.run_cli("compare_profiles", "-h").stdout)
        self.assertIn("--import-dir DIR", self.run_cli("help", "serve").stdout)

    def test_the_reference_page_is_current(self):
        self.assertTrue(
            self.run_cli("help", "--reference").stdout
            == (harness.SOURCE / "docs/tools.md").read_text(),
            "run: build/stallscope help --reference > docs/tools.md",
        )

    def test_the_demo(self):
        demo = [harness.BUILD / "stallscope-demo", harness.BIN, self.store, SAMPLE.parent]
        text = subprocess.run(demo, capture_output=True, text=True, check=True, timeout=120).stdout
        for expected in "host_bound", "aten::convolution", "long_scoreboard", "pointer_chase":
            self.assertIn(expected, text)
        self.assertIn("claude mcp add stallscope -- ", text)


class Budgets(harness.StoreTest):
    def setUp(self):
        super().setUp()
        self.peer = StdioPeer(self)
        self.tools = self.peer.ask(request("tools/list"))["result"]["tools"]

    def test_definitions_and_instructions_fit(self):
        self.assertLessEqual(len(self.tools), 20)
        self.assertLess(len(json.dumps(self.tools, separators=(",", ":"))), 24_000)
        instructions = self.peer.ask(initialize("2025-11-25"))["result"]["instructions"]
        self.assertLess(len(instructions), 2000)

    def check_default_replies(self, path):
        imported = self.peer.call("import_trace", path=str(path))
        self.assertFalse(imported["isError"], imported["content"])
        profile = imported["structuredContent"]["profile"]
        special = {
            "import_trace": {"path": str(path)},
            "list_profiles": {},
            "query_sql": {"profile": profile, "sql": "SELECT * FROM activities"},
            "compare_profiles": {"profile": profile, "baseline": profile},
            "verify_answer": {
                "answer": "1, " * 200,
                "evidence_ids": imported["structuredContent"]["evidence_id"],
            },
        }
        for name in (tool["name"] for tool in self.tools):
            with self.subTest(trace=path.name, tool=name):
                reply = self.peer.call(name, **special.get(name, {"profile": profile}))
                self.assertFalse(reply["isError"], reply["content"])
                self.assertLessEqual(len(reply["content"][0]["text"].encode()), REPLY_BYTES)
                self.assertIsInstance(reply["structuredContent"]["caveats"], list)

    def test_default_replies_fit_on_many_ranks_with_long_names(self):
        for rank in range(64):
            job = Job(rank, 64)
            for step in range(8):
                start = 3000 * step
                job.step(step, start, 3000)
                job.host(f"op{step}" + '"' * 3000, start + 1, 900)
                job.gpu(f"kernel{step}{rank}" + '"' * 3000, start + 10, 500 + rank)
                job.all_reduce(start + 600 + rank, start + 2000, 1000 + step)
            job.write(self.scratch / f"wide/{rank}.json")
        self.check_default_replies(self.scratch / "wide")

    def test_default_replies_fit_on_the_samples(self):
        for path in SAMPLE.parent.iterdir():
            if path.suffix != ".md":
                self.check_default_replies(path)

    @harness.needs_shared
    def test_default_replies_fit_on_every_reference_trace(self):
        traces = harness.SHARED / "traces"
        for path in sorted([*traces.glob("captured/*"), *traces.glob("public/*/*")]):
            with self.subTest(path.name):
                self.check_default_replies(path)


if __name__ == "__main__":
    harness.main()
