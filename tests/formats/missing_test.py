"""A tool answers from what a format has, and says so where it lacks the data."""

import harness
import samples
from format_case import FormatTest

TIMELINE_TOOLS = {"gpu_busy_verdict", "idle_gaps", "top_kernels", "timeline"}
TOOLS = TIMELINE_TOOLS | {"top_stalls", "kernel_attribution"}


class MissingTest(FormatTest):
    def test_what_each_kind_of_source_can_answer(self):
        for data, answered in [(samples.ncu_raw(), {"top_stalls"}),
                               (samples.TRACY["gpu.csv"], TIMELINE_TOOLS),
                               (samples.rpd(), TIMELINE_TOOLS | {"kernel_attribution"})]:
            self.load(data)
            self.assertEqual(
                {tool for tool in TOOLS if "missing" not in self.tool(tool, self.profile)},
                answered)


if __name__ == "__main__":
    harness.main()
