"""The text formats, and CSV as people and spreadsheets save it."""

import csv
import io

import harness
import samples
from format_case import FormatTest

HEADER = ["Kind", "Agent_Id", "Kernel_Name", "Start_Timestamp", "End_Timestamp"]
NAME = 'say<"a", 2>;\tb'


def spreadsheet(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def kernel_trace(start="1000000", end="1234500", **dialect):
    return spreadsheet([HEADER, ["KERNEL_DISPATCH", 1, NAME, start, end]], **dialect)


class CsvTest(FormatTest):
    def test_spellings_give_the_same_result(self):
        for text in [
            kernel_trace(),
            "\ufeff" + kernel_trace(quoting=csv.QUOTE_ALL, lineterminator="\n"),
            "sep=;\nA title\n\n" + kernel_trace("1.000.000", "1.234.500,0", delimiter=";")
            + ";;;\n",
            kernel_trace("1,000,000", "1,234,500", delimiter="\t"),
            kernel_trace(" 1 000 000 ", "1.2345E+06") + spreadsheet([HEADER]),
            kernel_trace(lineterminator="\r"),
            kernel_trace().replace("Kernel_Name", " kernel_name "),
        ]:
            with self.subTest(text):
                self.load(text, "rocprofv3-csv")
                self.assert_work("name, duration_ns", (NAME, 234500))
                self.assertEqual(self.caveats(), {})

    def test_doubtful_input_is_refused_with_its_line(self):
        for text, reason in [
            (kernel_trace("1.000", "2.500", delimiter=";"), '"1.000" in column Start.* ambiguous'),
            (kernel_trace("8.81933E+15", "8.81933E+15"), "lost its last digits"),
            (kernel_trace("soon"), '"soon" .* not a whole number'),
            (kernel_trace().replace("1234500", "1,234,500"), "7 cells under a header of 5"),
            (kernel_trace().replace("1234500", "," * 70000), "more than 65536 cells"),
        ]:
            self.refuse(text, "line 2: .*" + reason)

    def test_nothing_is_dropped_silently(self):
        for ending, caveat in [("KERNEL_DISPATCH,1,cut,20", "truncated"),
                               ('KERNEL_DISPATCH,1,"cut\n', "truncated"),
                               ("Segmentation fault\n", "stray_lines"),
                               ("KERNEL_DISPATCH,1,reversed,20,10\n", "invalid_times")]:
            self.load(kernel_trace() + ending)
            self.assert_work("name", (NAME,))
            self.assertEqual(self.caveats(), {caveat: 1})
        self.load(kernel_trace().rstrip())
        self.assertEqual(self.caveats(), {"unterminated_line": 1})


class NcuTest(FormatTest):
    def shares(self):
        result = self.tool("top_stalls", self.profile)
        return result.get("total_samples"), {r["reason"]: r["share_pct"] for r in result["rows"]}

    def test_details_in_two_locales(self):
        german = samples.NCU_DETAILS.replace('","', '";"').replace('",\n', '";\n')
        german = german.replace("279,484", "279.484").replace("1,141.31", "1.141,31")
        for text in (samples.NCU_DETAILS, german):
            self.load(text, "ncu")
            self.assert_rows(
                "SELECT kernel, name, value, text FROM kernel_metrics ORDER BY name",
                *[("reduce<int, 2>", *row) for row in [
                    ("Duration", 1141.31, None), ("Elapsed Cycles", 279484, None),
                    ("Policy", None, "PolicySpread"), ("Rule CPIStall", None, samples.NCU_RULE)]])
            self.assertEqual(self.shares(), (None, {"barrier": 75.5, "unlisted": 24.5}))

    def test_header_alone(self):
        self.refuse(samples.ncu_raw().splitlines()[0], "no launches")

    def test_ambiguous_number(self):
        text = samples.NCU_DETAILS.replace("279,484", "279.484").replace("1,141.31", "141")
        self.refuse(text, 'line 4: "279.484" is ambiguous')

    def test_ratios_are_weighed_by_duration(self):
        self.load(samples.ncu_raw(), "ncu")
        self.assertEqual(
            self.shares(),
            (None, {"long_scoreboard": 45, "barrier": 15, "wait": 30, "selected": 10}))

    def test_sample_counts_are_kept(self):
        self.load(samples.ncu_raw("smsp__pcsamp_warps_issue_stalled_{}"))
        self.assertEqual(
            self.shares(),
            (20, {"long_scoreboard": 30, "barrier": 10, "wait": 50, "selected": 10}))

    def test_one_reason_alone_is_not_all_of_the_time(self):
        self.load(samples.NCU_LAUNCH + ",smsp__average_warps_issue_stalled_wait_per_issue_active"
                  ".ratio\n0,5,chase,1,0,9.0,2.50\n")
        self.assert_rows("SELECT * FROM stalls")
        self.assertEqual(self.caveats(), {"launches_without_stalls": 1})


class StallsTest(FormatTest):
    def check_samples(self, innermost, exact):
        self.assert_rows(
            "SELECT kernel, file, instruction, reason, pc_offset, samples, "
            "(SELECT name FROM frames WHERE id = frame_id) FROM stall_samples ORDER BY reason",
            *[("gemm", "a.cpp", "send", *row, innermost)
              for row in [("active", 0x40, 7), ("sbid", 0x40, 9), ("tdr", 0x48, 4)]])
        self.assert_rows("SELECT name FROM frames WHERE kind = 'native' ORDER BY id",
                         ("app",), ("main",), ("launch",))
        self.assert_rows("SELECT pid, name FROM processes", (42, "app"))
        self.assertEqual(self.tool("top_stalls", self.profile).get("total_samples"),
                         20 if exact else None)

    def test_iaprof(self):
        for version, text in samples.IAPROF.items():
            with self.subTest(version):
                self.load(text.replace("\n", {"a": "\n", "b": " \r\n", "c": "\r"}[version]),
                          "iaprof")
                self.check_samples("launch" if version == "c" else "ioctl", version == "a")
                self.assert_rows("SELECT value FROM counters WHERE name = 'sm_clock'",
                                 *[(1600,)] * (version != "a"))
        self.assertEqual(self.caveats(), {"stall_ratios_only": 1, "events_ignored": 1})

    def test_iaprof_cut_or_damaged(self):
        text = samples.IAPROF["a"]
        self.refuse(text.replace("0x48", "zz"), "line 16: .*whole number")
        self.load(text[:text.index("0x48")])
        self.assert_rows("SELECT sum(samples) FROM stalls", (16,))
        self.assertEqual(self.caveats(), {"truncated": 1})

    def test_folded(self):
        for before_count in ("; ", ";", " "):
            self.load(samples.folded(before_count).replace("\n", "\r\n"), "folded")
            self.check_samples("ioctl", before_count == "; ")

    def test_plain_folded(self):
        self.load("main;step;gemm<a, b> 30\nmain;scale 10\nmain;cut", "folded")
        self.assert_rows("SELECT kernel, samples FROM stalls ORDER BY kernel",
                         ("gemm<a, b>", 30), ("scale", 10))
        self.assertEqual(self.caveats(), {"stall_ratios_only": 1, "truncated": 1})

    def test_stack_depth_limit(self):
        self.refuse("a;b 1\n" + "a;" * 5000 + "b 1\n", "line 2: .*4096 frames")


class TracyTest(FormatTest):
    def test_exports_together(self):
        self.load_folder(samples.TRACY, "tracy")
        self.assert_work("name, start_ns, duration_ns", ("blur<3, 3>", 100, 200),
                         ("shade", 600, 400))
        self.assert_spans("name, kind, duration_ns", ("update(a, b)", "annotation", 500),
                          ("Frame", "frame", 900), ("loaded, at last", "annotation", 0))
        self.assert_rows("SELECT name, value FROM counters", ("fps", 59.5))
        self.assert_rows("SELECT kernel, value FROM kernel_metrics WHERE name = 'total_perc'",
                         ("update(a, b)", 25))
        self.assertEqual(self.caveats(), {"frame_containers": 1, "invalid_times": 1})

    def test_rows_that_are_not_zones(self):
        self.refuse(samples.TRACY["gpu.csv"] + "Total,,3500,1500\n", "line 6: .*no src_file")
        self.refuse(samples.TRACY["gpu.csv"].replace("1500", "1,500"), "line 4: too many cells")


if __name__ == "__main__":
    harness.main()
