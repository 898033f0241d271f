"""query_sql: its views, its limits, and other tools' figures reproduced through it."""

import json
import re

import harness
from mcp_peer import StdioPeer, call, cancellation

MANUAL = (harness.SOURCE / "docs/sql.md").read_text()
FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


class SqlTest(harness.StoreTest):
    def setUp(self):
        super().setUp()
        self.peer = StdioPeer(self)

    def load(self, path):
        reply = self.peer.call("import_trace", path=str(path))
        self.profile = reply["structuredContent"]["profile"]

    def select(self, sql, **arguments):
        reply = self.peer.call("query_sql", profile=self.profile, sql=sql, **arguments)
        self.assertFalse(reply["isError"], reply["content"])
        return reply["structuredContent"]

    def value(self, sql):
        return next(iter(self.select(sql)["rows"][0].values()))


class Sandbox(SqlTest):
    def setUp(self):
        super().setUp()
        self.load(harness.SOURCE / "samples/pageable_copy.json.gz")

    def refusal(self, sql, **arguments):
        reply = self.peer.call("query_sql", profile=self.profile, sql=sql, **arguments)
        self.assertTrue(reply["isError"], sql)
        return reply["content"][0]["text"]

    def test_the_manual_lists_every_view_and_column_and_its_examples_run(self):
        listed = re.findall(r"^\| `(\w+)` \| [^|]+ \| ([^|]+) \|$", MANUAL, re.M)
        existing = self.refusal("SELECT * FROM x").split("The views are ")[1].split(", ")
        self.assertEqual([view for view, _ in listed], existing)
        for view, columns in listed:
            found = self.select(f"SELECT * FROM {view}")["columns"]
            self.assertEqual(found, re.findall(r"\w+", columns))
            self.assertIsNotNone(self.value(f"SELECT count(*) FROM {view}"))
        for example in re.findall(r"```sql\n(.*?)```", MANUAL, re.S):
            self.assertTrue(self.select(example)["rows"], example)

    def test_the_planted_copies_are_there(self):
        rows = self.select(
            "SELECT DISTINCT a.direction, a.memory, a.bytes, s.name FROM activities a"
            " JOIN spans s ON s.id = a.launch_id WHERE a.kind = 'copy'; -- a comment"
        )["rows"]
        expected = ["host_to_device", "pageable", 128 << 20, "cudaMemcpyAsync"]
        self.assertEqual([list(row.values()) for row in rows], [expected])

    def test_only_one_select_over_the_views_runs(self):
        target = self.scratch / "written.db"
        for sql in [
            "DELETE FROM activity",
            "INSERT INTO property VALUES ('a', 'b') RETURNING 1",
            "DROP VIEW activities",
            "CREATE TEMP TABLE t AS SELECT 1",
            f"ATTACH '{target}' AS other",
            f"VACUUM INTO '{target}'",
            "PRAGMA query_only = OFF",
            "SELECT * FROM pragma_database_list",
            "BEGIN",
            "SELECT 1; SELECT 2",
            "SELECT 1; DROP VIEW spans",
            "SELECT load_extension('nothing')",
            "SELECT text FROM string",
            "-- nothing",
        ]:
            self.refusal(sql)
        self.assertFalse(target.exists())

    def test_a_mistake_is_answered_with_the_columns(self):
        self.assertIn("duration_ns", self.refusal('SELECT "dur" FROM activities'))
        self.assertIn("activities", self.refusal("SELECT name FROM sqlite_master"))

    def test_time_memory_and_value_limits(self):
        self.assertIn("out of time", self.refusal(FOREVER + "SELECT max(i) FROM n", timeout_ms=50))
        hoard = FOREVER + "SELECT zeroblob(90000) || i FROM n ORDER BY -i"
        self.assertIn("memory", self.refusal(hoard, timeout_ms=50000))
        self.assertIn("too big", self.refusal("SELECT randomblob(1e9)"))

    def test_endless_rows_are_paged(self):
        first = self.select(FOREVER + "SELECT i FROM n", limit=3)
        second = self.select(FOREVER + "SELECT i FROM n", limit=3, cursor=first["next_cursor"])
        self.assertEqual([row["i"] for row in first["rows"] + second["rows"]], [1, 2, 3, 4, 5, 6])
        wide = self.select(FOREVER + "SELECT i, hex(zeroblob(999)), hex(zeroblob(998)) FROM n")
        self.assertLess(len(json.dumps(wide)), 8000)
        self.assertEqual(int(wide["next_cursor"]), len(wide["rows"]))
        self.assertIn("text_shortened", [caveat["code"] for caveat in wide["caveats"]])

    def test_awkward_values_survive(self):
        row = self.select(
            "SELECT 1 AS a, 1 << 60 AS a, 1e999 AS b, CAST(x'41ff' AS TEXT) AS c, x'00' AS d,"
            " (SELECT sum(value) FROM json_each('[1, 2]')) AS e"
        )["rows"][0]
        expected = [1, str(1 << 60), "Inf", "A\ufffd", "(a blob of 1 bytes)", 3]
        self.assertEqual(list(row.values()), expected)

    def test_a_query_can_be_cancelled_while_others_run(self):
        arguments = {"profile": self.profile, "sql": FOREVER + "SELECT max(i) FROM n"}
        self.peer.send(call("query_sql", arguments, id=9))
        self.assertEqual(self.value("SELECT 7"), 7)
        self.peer.send(cancellation(9))
        self.assertEqual(self.peer.unread(), [])


def union_ns(where):
    """SQL for the length of the union of some activities."""
    return f"""(SELECT coalesce(sum(max(0, end_ns - max(start_ns, coalesce(reached, 0)))), 0) FROM (
        SELECT start_ns, end_ns, max(end_ns) OVER (ORDER BY start_ns, id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
        FROM activities WHERE {where}))"""


@harness.needs_shared
class PeerValues(SqlTest):
    """TraceLens's and the TensorBoard plugin's own test values, under their own definitions."""

    def tracelens_timeline(self, expected):
        def milliseconds(kinds):
            where = f"launch_id IS NOT NULL AND kind IN ({kinds})"
            return self.value("SELECT " + union_ns(where)) / 1e6

        compute = milliseconds("'kernel', 'memset'")
        uncopied = milliseconds("'kernel', 'memset', 'communication'")
        busy = milliseconds("'kernel', 'memset', 'communication', 'copy'")
        launched = "FROM activities WHERE launch_id IS NOT NULL"
        total = self.value(f"SELECT (max(end_ns) - min(start_ns)) / 1e6 {launched}")
        found = {
            "computation_time": compute,
            "exposed_comm_time": uncopied - compute,
            "exposed_memcpy_time": busy - uncopied,
            "busy_time": busy,
            "idle_time": total - busy,
            "total_time": total,
            "total_comm_time": milliseconds("'communication'"),
            "total_memcpy_time": milliseconds("'copy'"),
        }
        # TraceLens adds microseconds in doubles, which lose up to a nanosecond an event.
        slack = 1e-6 * self.value(f"SELECT count(*) {launched}")
        for name, value in expected.items():
            self.assertAlmostEqual(found[name], value, delta=slack, msg=name)

    def tb_overview(self, expected):
        found = {}
        for step in self.select("SELECT * FROM spans WHERE kind = 'step'")["rows"]:
            inside = f"start_ns >= {step['start_ns']} AND start_ns < {step['end_ns']}"
            where = f"kind = 'kernel' AND launch_id IN (SELECT id FROM spans WHERE {inside})"
            found["kernel_step" + step["name"].split("#")[1]] = self.value(
                f"SELECT {union_ns(where)} / 1e3"
            )
        kernels = union_ns("kind = 'kernel'")
        found["gpu_util_pct"] = self.value(
            f"SELECT round(100.0 * {kernels} / (max(max(end_ns),"
            " (SELECT max(end_ns) FROM activities)) - min(start_ns)), 2)"
            " FROM spans WHERE kind = 'step'"
        )
        self.assertEqual(found, expected)

    def tb_kernels(self, expected):
        sql = "SELECT name, sum(duration_ns) / 1e3 AS us FROM activities GROUP BY name"
        totals = {r["name"]: r["us"] for r in self.select(sql, limit=1000, max_text=9999)["rows"]}
        self.assertEqual({name: totals[name] for name in expected}, expected)

    def test_every_check(self):
        traces = harness.SHARED / "traces"
        checks = json.loads((traces / "peer-values.json").read_text())["checks"]
        self.assertTrue(checks)
        for check in checks:
            with self.subTest(file=check["file"], definition=check["definition"]):
                self.load(traces / check["file"])
                getattr(self, check["definition"])(check["expected"])


if __name__ == "__main__":
    harness.main()
