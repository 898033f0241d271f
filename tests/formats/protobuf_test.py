"""Perfetto and XLA traces, encoded by protoc."""

import gzip
import zlib

import harness
import render_trace
import samples
from format_case import FormatTest
from samples import perfetto, quoted, specifications, stage


class PerfettoTest(FormatTest):
    def test_render_stages(self):
        self.load(samples.perfetto_stages(), "perfetto")
        self.assert_work(
            "name, kind, start_ns, duration_ns, launch, blocks, block_threads, registers",
            ("scan(float*)", "kernel", 100, 100, "dispatch", 8, 64, 40),
            ("blit", "render_stage", 150, 100, None, None, None, None),  # its own sequence's ids
            ("draw", "render_stage", 500, 50, "vkQueueSubmit", None, None, None),  # in zlib
            ("draw", "render_stage", 700, 100, None, None, None, None),  # in zstd
        )
        self.assert_rows("SELECT name, vendor FROM devices", ("Test GPU", "Test"))
        self.assert_rows("SELECT duration_ns FROM spans WHERE kind = 'frame'", (700,))
        device, = self.tool("gpu_busy_verdict", self.profile)["devices"]
        self.assertEqual((device["busy_ns"], device["active_span_ns"]), (300, 700))
        self.assertEqual(self.caveats(), {"frame_containers": 1})

    def test_indexed_render_stages(self):
        self.load(samples.perfetto_indexed())
        self.assert_work("name, device, start_ns, duration_ns", ("binning", 1, 0, 10),
                         ("render", 1, 50, 30))

    def test_clocks(self):
        self.load(samples.perfetto_clocks())
        # On the boot clock the slice starts at 90,000, and the stages at 91,500 and 93,600.
        self.assert_spans("name, start_ns, duration_ns", ("a", 0, 2000))
        self.assert_work("start_ns", (1500,), (3600,))
        self.assertEqual(self.caveats(), {"unknown_clock": 1})

    def test_work_on_a_clock_without_snapshots_is_kept(self):
        self.load(perfetto(specifications("queue", "draw"),
                           stage(500, 10, 1, 2, clock="timestamp_clock_id: 200")))
        self.assert_work("duration_ns", (10,))

    def test_cleared_state_forgets_ids(self):
        self.load(perfetto(specifications("queue", "old"), stage(10, 5, 1, 2),
                           "sequence: 1 sequence_flags: 1 previous_packet_dropped: true",
                           stage(20, 5, 1, 2), specifications("queue", "new"), stage(30, 5, 1, 2)))
        self.assert_work("name", ("old",), ("new",))
        self.assertEqual(self.caveats(), {"undefined_queue": 1, "records_lost": 1})

    def test_counters_and_markers(self):
        self.load(samples.perfetto_counters())
        self.assert_rows(
            "SELECT time_ns, c.name, unit, value, device FROM counters c "
            "JOIN devices d ON d.id = device_id ORDER BY c.name, time_ns",
            (0, "Fragments", "fragment/s", 2, 0), (100, "Fragments", "fragment/s", 2.5, 0),
            (10, "sm_clock", "MHz", 300, 0), (20, "sm_clock", "MHz", 400, 0),
            (30, "sm_clock", "MHz", 500, 0), (50, "sm_clock", "MHz", 700, 1))
        self.assert_spans("name, start_ns, duration_ns", ("draw frame", 40, 50))
        self.assertEqual(self.caveats(), {"events_ignored": 2})  # a first reading, and the log

    def test_track_events(self):
        self.load(samples.perfetto_tracks())
        self.assert_work(
            "name, device, duration_ns, launch, blocks, bytes, direction, memory",
            ("gemm", 1, 100, "cudaLaunchKernel", 6, None, None, None),
            ("overlaps", 1, 80, None, None, None, None, None),
            ("Memcpy HtoD (Pinned -> Device)", 1, 20, None, None, 64, "host_to_device", "pinned"),
            ("add()", 2, 10, None, None, None, None, None))
        self.assert_spans("name, kind, attributes",
                          ("aten::mm", "operator", '{"input_dims":[[2,3],[3,4]]}'),
                          ("cudaLaunchKernel", "api", None))
        self.assert_rows("SELECT tid FROM threads", (41,))

    def test_cut_or_zeroed_end(self):
        whole = perfetto(specifications("queue", "draw"), stage(10, 5, 1, 2), stage(20, 5, 1, 2))
        for data, count in [(whole[:-3], 1), (whole + bytes(300_000), 2),
                            (gzip.compress(whole)[:-8], 2)]:
            self.load(data)
            self.assert_rows("SELECT count(*) FROM activities", (count,))
            self.assertEqual(self.caveats(), {"truncated": 1})

    def test_damage_and_limits(self):
        start = perfetto(*["timestamp: 1"] * 8)
        nested = zlib.compress(perfetto(f"compressed_packets: {quoted(zlib.compress(start))}"))
        bomb = zlib.compress(bytes(70 << 20))
        for rest, reason in [
            (b"\x0a\x03\xaa\x03\x7f", "not valid protobuf"),
            (b"\x13\x00\x00", "no packet starts here"),
            (b"\x0a\xff\xff\xff\xff\x0f", "longer than the limit of 64 MiB"),
            (perfetto('compressed_packets: "nonsense"'), "compressed data is damaged"),
            (perfetto(f"compressed_packets: {quoted(nested)}"), "may not be nested"),
            (perfetto(f"compressed_packets: {quoted(bomb)}"), "expands beyond"),
        ]:
            self.refuse(start + rest, f"at byte {len(start)}: .*{reason}")

    def test_synthetic_gpu_bound_trace(self):
        result = self.tool("gpu_busy_verdict", self.write(render_trace.encode()))
        device, = result["devices"]
        self.assertEqual(result["verdict"], "gpu_bound")
        self.assertEqual(
            [device[key] for key in ("activities", "busy_ns", "active_span_ns", "trace_wall_ns")],
            [116_000, 7_670_000_000, 7_690_000_000, 8_790_000_000])
        self.assertEqual(round(device["busy_pct_of_active"], 1), 99.7)
        self.assertEqual(round(device["busy_pct_of_trace"], 1), 87.3)
        frames = self.tool("step_breakdown", result["profile"])
        self.assertEqual(frames["steps_counted"] + frames["steps_warm_up"], render_trace.FRAMES)


class XplaneTest(FormatTest):
    def test_planes(self):
        self.load(samples.xplane(), "xplane")
        self.assert_work(
            "name, device, start_ns, duration_ns, launch, blocks, shared_bytes, bytes, memory",
            ("fusion_1", 1, 100, 50, "cuLaunchKernel", 10, 24, None, None),
            ("MemcpyH2D", 1, 200, 20, None, None, None, 4096, "pageable"))
        self.assert_spans(
            "name, kind", ("train#3", "step"), ("train.py(12): step", "python"),
            ("jit_step", "annotation"), ("fusion.1", "operator"), ("cuLaunchKernel", "api"))
        self.assert_rows("SELECT host, multiprocessors FROM devices", ("node1", 132))
        self.assert_rows("SELECT bytes, allocated_bytes FROM memory_events", (256, 512))
        self.assertEqual(self.caveats(), {"events_ignored": 1})

    def test_cut(self):
        whole = samples.xplane()
        self.load(whole[:whole.index(b"python") + 20])
        self.assert_work("name", ("fusion_1",), ("MemcpyH2D",))
        self.assertIn("truncated", self.caveats())

    def test_damage(self):
        self.refuse(samples.xplane() + b"\x0a\x02\x1a\x7f", "plane at byte .* not valid protobuf")


if __name__ == "__main__":
    harness.main()
