"""Nsight Systems' and ROCm's files, and what an untrusted database may not do."""

import json
import sqlite3

import harness
import samples
from format_case import FormatTest
from samples import NSYS_STRINGS, NSYS_WORK, database, table

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
REPORT = b"NVIDIA Tegra Profiler Report 1."


def kernels(count, first_ns=100):
    rows = [(first_ns + 10 * i, first_ns + 10 * i + 5, 0, 7, i, 0, 1) for i in range(count)]
    return NSYS_STRINGS + table(KERNELS, NSYS_WORK + " demangledName", *rows)


class NsysTest(FormatTest):
    def test_export(self):
        self.load(samples.nsys(), "nsys")
        self.assert_work(
            "name, kind, device, duration_ns, blocks, bytes, direction, memory",
            ("gemm(float*)", "kernel", 2, 100, 8, None, None, None),
            ("scale", "kernel", 3, 40, 1, None, None, None),
            ("Memcpy DtoH (Pageable)", "copy", 2, 50, None, 4096, "device_to_host", "pageable"),
            ("Memset", "memset", 2, 10, None, 8, None, None),
            ("CUDA graph 3", "graph", 3, 100, None, None, None, None))
        self.assert_rows(
            "SELECT a.name, s.name, p.name FROM activities a JOIN spans s ON s.id = launch_id "
            "JOIN spans p ON p.id = s.parent_id ORDER BY a.start_ns",
            ("gemm(float*)", "cudaLaunchKernel", "aten::mm"),
            ("scale", "cudaLaunchKernel", "registered"),
            ("Memcpy DtoH (Pageable)", "cudaMemcpy", "open"))
        self.assert_rows(
            "SELECT name, kind, attributes FROM spans WHERE kind NOT IN ('api', 'annotation') "
            "ORDER BY start_ns", ("aten::mm", "operator", '{"input_dims":[[2,3],[3,4]]}'),
            ("CUPTI Buffer flush", "overhead", None), ("read", "system", None))
        self.assert_rows(
            "SELECT f.name, f.file, c.name FROM spans JOIN frames f ON f.id = frame_id "
            "JOIN frames c ON c.id = f.caller_id", ("forward", "libtrain.so", "main"))
        self.assert_rows("SELECT device, name, host, multiprocessors FROM devices ORDER BY device",
                         (2, "GPU two", "node1", 80), (3, "GPU three", "node1", 132))
        self.assert_rows("SELECT name, unit, value FROM counters ORDER BY name",
                         ("SMs Active", "Throughput %", 87), ("sm_clock", "MHz", 1410))
        self.assert_rows("SELECT allocated_bytes FROM memory_events", (1000,), (1500,), (500,))
        self.assertEqual(self.caveats(), {"invalid_times": 1, "whole_graphs": 1, "records_lost": 1,
                                          "unclosed_ranges": 1, "events_ignored": 2})
        for path in self.store.rglob("*.db"):
            self.assertNotIn(b"secret", path.read_bytes())

    def test_ranks_share_the_wall_clock(self):
        def rank(number, epoch_ns):
            return database(kernels(1) + table("MPI_RANKS", "globalTid rank", (1, number))
                            + table("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", (epoch_ns,)))

        self.load_folder({"a": rank(1, 10**18 + 500), "b": rank(0, 10**18)})
        self.assert_work("rank, start_ns", (0, 0), (1, 500))

    def test_cut(self):
        whole = database(kernels(500) + table("NVTX_EVENTS", "start end", (1, 2)))
        self.load(whole[:len(whole) // 2 + 100])
        (count, last), = self.rows("SELECT count(*), max(start_ns) FROM activities")
        self.assertTrue(150 < count < 300, count)
        self.assertEqual(last, (count - 1) * 10)
        self.assertEqual(self.caveats(), {"truncated": 1})

    def test_unmerged_log(self):
        path = self.write(database(kernels(1)))
        connection = sqlite3.connect(path)
        self.addCleanup(connection.close)
        connection.executescript(f"PRAGMA journal_mode = WAL; DELETE FROM {KERNELS};")
        self.load(path)
        self.assertEqual(self.caveats(), {"unmerged_log": 1})

    def test_the_file_and_its_folder_are_left_alone(self):
        data = database(kernels(3))
        path = self.write(data, "folder/trace")
        journal = self.write(b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7" + bytes(1016),
                             "folder/trace-journal")
        self.load(path)
        self.assert_rows("SELECT count(*) FROM activities", (3,))
        self.assertEqual(path.read_bytes(), data)
        self.assertEqual(sorted(path.parent.iterdir()), [path, journal])

    def test_views_never_run(self):
        endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i"
        self.load(database(kernels(1) + "CREATE VIEW NVTX_EVENTS(start, end, globalTid) AS "
                           f"{endless}, i, i FROM n;"))
        self.assert_rows("SELECT count(*) FROM spans", (0,))

    def test_untrusted_files_are_refused(self):
        damaged = bytearray(database(kernels(500)))
        damaged[-1024:-512] = b"\xff" * 512
        for data, reason in [
            (database("CREATE TABLE notes (text);"), "not a trace"),
            (bytes(damaged), f"table {KERNELS}: .*malformed"),
            (database(NSYS_STRINGS + f"CREATE TABLE {KERNELS} (start, deviceId, "
                      "end AS (length(zeroblob(1e9))));"), "no stored column end"),
            (database(kernels(1) + "PRAGMA page_size = 65536; VACUUM; "
                      "INSERT INTO StringIds VALUES (99, hex(zeroblob(9e6)));"),
             "table StringIds: .*limit of 16 MiB"),
            (database(kernels(1) + table("DIAGNOSTIC_EVENT", "id", *[(0,)] * 400)
                      + f"ALTER TABLE DIAGNOSTIC_EVENT ADD text DEFAULT '{'x' * 9000}';"),
             "more data than the file can hold"),
        ]:
            self.refuse(data, reason)

    def use_nsys(self, script):
        self.write(f"#!/bin/sh\n{script}\n", "bin/nsys").chmod(0o755)
        self.env["PATH"] = f"{self.scratch}/bin:/bin:/usr/bin"

    def test_report_goes_through_nsys(self):
        export = self.write(database(kernels(3)), "export")
        self.use_nsys(f'echo noise; grep -q Tegra "$8" && cp {export} "$7"')
        self.load(REPORT, "nsys")
        self.assert_rows("SELECT count(*) FROM activities", (3,))

    def test_report_without_a_working_nsys(self):
        self.refuse(REPORT, "nsys export --type sqlite", env=dict(self.env, PATH="/nonexistent"))
        self.use_nsys("echo version too old >&2; exit 1")
        self.refuse(REPORT, "version too old")


class RocmTest(FormatTest):
    def test_rpd(self):
        self.load(samples.rpd(), "rpd")
        self.assert_work("name, device, duration_ns, launch, blocks, bytes",
                         ("gemm()", 2, 60, "hipExtModuleLaunchKernel", 4, None),
                         ("Memcpy HtoD", 2, 20, "hipMemcpyAsync", None, 64))
        self.assert_spans("kind", ("operator",), ("api",), ("api",), ("overhead",))
        self.assert_rows("SELECT name, value, device_id FROM counters",
                         ("smi gpu 0 sclk", 1500, None))
        self.assertEqual(self.caveats(), {"events_ignored": 1})

    def check_rocprof(self, copied_bytes):
        self.assert_work("name, device, start_ns, duration_ns, launch, blocks, bytes",
                         ("gemm()", 1, 100, 60, "hipLaunchKernel", 4, None),
                         ("Memcpy HtoD", 1, 300, 20, None, None, copied_bytes))
        self.assert_spans("name, kind", ("forward", "annotation"), ("hipLaunchKernel", "api"))
        self.assert_rows("SELECT d.name, vendor, pid FROM devices d, processes",
                         ("MI300X", "AMD", 9))

    def check_counters(self):
        self.assert_rows("SELECT kernel, name, value FROM kernel_metrics",
                         ("gemm()", "SQ_WAVES", 4))

    def test_rocpd(self):
        self.load(samples.rocpd(), "rocpd")
        self.check_rocprof(64)

    def test_json_in_any_key_order(self):
        reordered = json.dumps(json.loads(samples.rocprof_json()), sort_keys=True, indent=1)
        for data in (samples.rocprof_json(), "\ufeff" + reordered.replace("\n", "\r\n")):
            self.load(data, "rocprofv3-json")
            self.check_rocprof(64)
            self.check_counters()
            self.assertEqual(self.caveats(), {"events_ignored": 2, "serialised_kernels": 1})

    def test_json_cut(self):
        whole = samples.rocprof_json()
        self.load(whole[:whole.index(b'"src_agent_id"')])
        self.assert_work("name", ("gemm()",))
        self.assertIn("truncated", self.caveats())

    def test_csv_folder(self):
        self.load_folder({f"9_{name}": text for name, text in samples.ROCPROF_CSV.items()},
                         "rocprofv3-csv")
        self.check_rocprof(None)
        self.check_counters()

    def test_csv_processes_keep_their_correlation_ids_apart(self):
        files = samples.ROCPROF_CSV
        self.load_folder({"8_kernel_trace.csv": files["kernel_trace.csv"].replace("gemm", "other"),
                          "9_kernel_trace.csv": files["kernel_trace.csv"],
                          "9_hip_api_trace.csv": files["hip_api_trace.csv"]})
        self.assert_work("name, launch", ("gemm()", "hipLaunchKernel"), ("other()", None))

    def test_csv_statistics_alone(self):
        self.refuse(samples.ROCPROF_CSV["kernel_stats.csv"], "no timed records")


if __name__ == "__main__":
    harness.main()
