"""verify_answer and the evidence log."""

import harness
from mcp_peer import StdioPeer

SAMPLE = harness.SOURCE / "samples/pageable_copy.json.gz"


class Verify(harness.StoreTest):
    def setUp(self):
        super().setUp()
        self.evidence = self.tool("memory_transfers", SAMPLE)["evidence_id"]
        self.peer = StdioPeer(self)

    def verify(self, answer, ids):
        return self.peer.call("verify_answer", answer=answer, evidence_ids=ids)["structuredContent"]

    def test_invented_numbers_come_first_and_true_ones_name_their_field(self):
        """The sample copies 128 MiB in each of five steps. Another process made the evidence."""
        result = self.verify("5 copies move 640 MiB; pinning gives 25 GB/s.", [self.evidence])
        self.assertEqual(
            [(n["text"], n["status"], n.get("field")) for n in result["numbers"]],
            [
                ("25 GB/s", "not_found", None),
                ("5", "supported", "rows[0].count"),
                ("640 MiB", "supported", "rows[0].bytes"),
            ],
        )

    def test_only_the_cited_evidence_counts(self):
        other = self.tool("query_sql", SAMPLE, "SELECT 12.5 AS total_ms")["evidence_id"]
        for ids, supported in [([other], 1), (f'["{other}", "{self.evidence}"]', 2), ("e0", 0)]:
            result = self.verify("640 MiB and 12500 us", ids)
            self.assertEqual(result["supported"], supported)
        self.assertEqual(result["caveats"][0]["code"], "unknown_evidence")

    def test_the_log_is_bounded_and_keeps_the_newest(self):
        for i in range(110):
            sql = f"SELECT {1000 + i} AS n, hex(zeroblob(45000)) AS padding"
            reply = self.peer.call("query_sql", profile="pageable_copy", sql=sql, max_text=100000)
        self.assertLess(sum(log.stat().st_size for log in self.store.glob("evidence*")), 9 << 20)
        newest = reply["structuredContent"]["evidence_id"]
        result = self.verify("1109 and 640 MiB", [newest, self.evidence])
        self.assertEqual((result["supported"], result["not_found"]), (1, 1))

    def test_a_log_that_cannot_be_written_costs_only_the_id(self):
        (self.store / "evidence.log").unlink()
        (self.store / "evidence.log").mkdir()
        result = self.tool("memory_transfers", SAMPLE)
        self.assertEqual(result["rows"][0]["count"], 5)
        self.assertNotIn("evidence_id", result)


if __name__ == "__main__":
    harness.main()
