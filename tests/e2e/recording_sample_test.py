"""The bundled real recording, against the causes planted in its program."""

import re

from harness import SOURCE, StoreTest, main

SAMPLE = SOURCE / "samples" / "planted_stalls.stallrec.zst"
LEADING_REASONS = {
    "pointer_chase": {"long_scoreboard"},
    "bank_conflicts": {"mio_throttle", "short_scoreboard"},
    "barrier_imbalance": {"barrier"},
    "fp64_chain": {"math_pipe_throttle", "not_selected"},
}


class PlantedStalls(StoreTest):
    def test_each_kernel_has_its_reason_line_and_caller(self):
        source = (SOURCE / "tests/workloads/planted.cu").read_text().splitlines()
        self.run_cli("import", SAMPLE, "--name", "p")
        for kernel, expected in LEADING_REASONS.items():
            with self.subTest(kernel):
                rows = self.tool("top_stalls", "p", kernel=kernel)["rows"]
                self.assertEqual({row["reason"] for row in rows[: len(expected)]}, expected)
                top = self.tool("top_stalls", "p", kernel=kernel, group_by="line")["rows"][0]
                self.assertIn(f"// planted: {kernel}", source[top["line"] - 1])
                path = self.tool("kernel_attribution", "p", kernel=kernel)["rows"][0]["path"]
                self.assertEqual(
                    [re.match(r"\w+", frame)[0] for frame in path[:4]],
                    ["solve", "iteration", "main", f"run_{kernel}"],
                )


if __name__ == "__main__":
    main()
