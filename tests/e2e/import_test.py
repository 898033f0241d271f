"""`stallscope import` on Chrome JSON: exact figures, messy files, sets of ranks and refusals."""

import gzip
import json
import os
import pty
import re
import signal
import subprocess
import time
import zlib

from harness import BIN, SHARED, StoreTest, main, needs_shared

BASE_NS = 1_790_000_000_000_000_000


def trace(kernels=20, start_us=1000, **header):
    """Each kernel runs for 4.25 of every 10 us, and starts 3 us after its launch."""
    events = []
    for i in range(kernels):
        at, args = start_us + 10 * i, {"correlation": i + 1}
        events += [
            dict(
                ph="X",
                cat="cuda_runtime",
                name="cudaLaunchKernel",
                pid=9,
                tid=9,
                ts=at,
                dur=2,
                args=args,
            ),
            dict(
                ph="X",
                cat="kernel",
                name=f"k{i % 3}",
                pid=0,
                tid=7,
                ts=at + 3,
                dur=4.25,
                args=dict(args, device=0, stream=7),
            ),
        ]
    return dict(header, traceEvents=events)


def figures(kernels):
    return [(kernels, 4250 * kernels, 10_000 * (kernels - 1) + 4250)]


def zstd_frame(content):
    """A frame of raw blocks (RFC 8878), with a window of 128 KiB."""
    frame, size = b"\x28\xb5\x2f\xfd\x00\x38", 1 << 16
    for at in range(0, len(content), size):
        block = content[at : at + size]
        frame += (len(block) << 3 | (at + size >= len(content))).to_bytes(3, "little") + block
    return frame


class ImportTest(StoreTest):
    def write(self, name, content):
        if not isinstance(content, (bytes, str)):
            content = json.dumps(content)
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(self, *args):
        return json.loads(self.run_cli("import", *args, "--json").stdout)

    def measure(self, profile):
        verdict = self.tool("gpu_busy_verdict", profile)
        rows = [(d["activities"], d["busy_ns"], d["active_span_ns"]) for d in verdict["devices"]]
        return rows, {caveat["code"] for caveat in verdict["caveats"]}

    def assert_refused(self, *args, saying):
        before = sorted(self.store.glob("*/*"))
        done = self.run_cli("import", *args, check=False)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr, saying)
        self.assertEqual(sorted(self.store.glob("*/*")), before)

    @needs_shared
    def test_reference_traces_match_to_the_nanosecond(self):
        expected = json.loads((SHARED / "traces/expected.json").read_text())
        keys = ("device", "activities", "busy_ns", "active_span_ns")
        # The largest is too slow under the sanitizers. tests/bench/import_speed.py checks it.
        names = [name for name in expected if ".json" in name and "gpt2_long" not in name]
        self.assertGreater(len(names), 20)
        for name in names:
            with self.subTest(name):
                profile = self.load(SHARED / "traces" / name)["profile"]
                self.assertEqual(
                    [
                        [d[k] for k in keys]
                        for d in self.tool("gpu_busy_verdict", profile)["devices"]
                    ],
                    [[d[k] for k in keys] for d in expected[name]["devices"]],
                )
                rows = self.tool("top_kernels", profile, limit=3).get("rows", [])
                self.assertEqual(
                    [r["total_ns"] for r in rows], expected[name]["top_kernel_total_ns"]
                )

    def test_spelling_and_compression_change_nothing(self):
        clean = json.dumps(trace())
        half = len(clean) // 2
        spellings = {
            "compact": json.dumps(trace(), separators=(",", ":")),
            "pretty": json.dumps(trace(), indent="\t", separators=(" ,", " : ")),
            "windows": "\ufeff" + json.dumps(trace(), indent=2).replace("\n", "\r\n"),
            "sorted": json.dumps(trace(), sort_keys=True),
            "reversed": trace()["traceEvents"][::-1],
            "exponents": clean.replace("4.25", "425E-2").replace(": 1003", ": 1.003e+3"),
            "floats": re.sub(r"(: \d+)([,}])", r"\1.0\2", clean),
            "quoted": re.sub(r": ([\d.]+)", r': "\1"', clean),
            "escaped": clean.replace("kernel", "\\u006bernel").replace('"ts"', '"t\\u0073"'),
            "late": dict(metadata="x" * 100_000, **trace()),
            "gzip": gzip.compress(clean.encode()),
            "members": gzip.compress(clean[:half].encode())
            + gzip.compress(clean[half:].encode())
            + bytes(512),
            "zstd": b"\x50\x2a\x4d\x18\0\0\0\0"
            + zstd_frame(clean[:half].encode())
            + zstd_frame(clean[half:].encode()),
        }
        for name, content in spellings.items():
            with self.subTest(name):
                self.assertEqual(self.measure(self.write(name, content)), (figures(20), set()))

    def test_a_long_file_with_repairs_is_read_whole(self):
        content = json.dumps(trace(8000))
        middle = content.index('"k1"', len(content) // 2)
        content = content[:middle] + '"say "hi" in C:\\x"' + content[middle + 4 :]
        path = self.write("long.gz", gzip.compress(content.encode(), 1))
        self.assertEqual(self.measure(path), (figures(8000), {"json_repaired"}))

    def test_a_cut_file_imports_up_to_the_cut(self):
        whole = json.dumps(trace(3000)).encode()
        packed = gzip.compress(whole)
        half = packed[: len(packed) // 2]
        cuts = {
            "plain": (whole[:300_077], whole[:300_077]),
            "zeros": (whole[:300_077] + bytes(4096), whole[:300_077]),
            "gzip": (half, zlib.decompressobj(31).decompress(half)),
            "trailer": (packed[:-3], whole),
            "zstd": (zstd_frame(whole)[: 6 + 2 * (3 + 65536)], whole[: 2 * 65536]),
        }
        for name, (content, readable) in cuts.items():
            with self.subTest(name):
                self.assertEqual(
                    self.measure(self.write(name, content)),
                    (figures(readable.count(b'"stream": 7}}')), {"truncated"}),
                )

    def test_bad_input_is_refused_and_leaves_the_store_alone(self):
        good = self.write("good.json", trace())
        self.load(good)
        clean = json.dumps(trace()).encode()
        damaged = bytearray(gzip.compress(clean))
        damaged[-6] ^= 1
        run_of_blanks = (1 << 17 << 3 | 2).to_bytes(3, "little") + b" "
        cases = {
            "is empty": b"",
            "no known trace format": b"\x01\x02 hello",
            "not a trace": b'{"model": "gpt2"}',
            "JSON, but not": b"[1, 2, 3]",
            "before its first whole event": clean[:40],
            "UTF-16": clean.decode().encode("utf-16"),
            "compressed twice": gzip.compress(gzip.compress(clean)),
            "gzip data is damaged at byte": bytes(damaged),
            r"line 1, byte \d+: nesting": clean[:-2] + b"," + b"[" * 100_000,
            r"line 2, byte \d+: expected the end": clean + b"\n" + clean,
            "ratio limit": zstd_frame(clean[:-2] + b" " * 65536)[: 9 + 65536]
            + run_of_blanks * 100_000,
            "mix clocks": trace()["traceEvents"] + trace(start_us=BASE_NS // 1000)["traceEvents"],
        }
        for saying, content in cases.items():
            with self.subTest(saying):
                self.assert_refused(self.write("bad", content), saying=saying)
        os.mkfifo(self.scratch / "pipe")
        self.assert_refused(self.scratch / "pipe", saying="not a regular file")
        self.assert_refused(self.scratch / "absent", saying="No such file")
        self.assert_refused(self.scratch / "*.nothing", saying="no file matches")
        self.assert_refused(good, self.write("z.json", clean + b"x"), saying="z.json: line 1")
        self.assert_refused(self.write("b.json", trace()), "--name", "good", saying="is taken")
        self.assertEqual(self.measure("good")[0], figures(20))

    def test_ranks_share_one_clock(self):
        for rank, base_us in enumerate((0, -600)):
            content = trace(start_us=1000 - base_us + 50 * rank, distributedInfo={"rank": 1 - rank})
            self.write(
                f"job/run/{rank}.json", dict(content, baseTimeNanoseconds=BASE_NS + base_us * 1000)
            )
        epoch = json.dumps(trace(distributedInfo={"rank": 2}, start_us=BASE_NS // 1000 + 1100))
        self.write("job/run/2.json.gz", gzip.compress(epoch.encode()))
        self.write("job/run/2.json", epoch)
        self.write("job/run/config.json", {"layers": 4})
        for path in ("job", "job/run/?.json"):
            with self.subTest(path):
                imported = self.load(self.scratch / path)
                self.assertEqual(imported["files"], 3)
                verdict = self.tool("gpu_busy_verdict", imported["profile"])
                self.assertEqual(
                    sorted((d["rank"], d["leading_idle_ns"]) for d in verdict["devices"]),
                    [(0, 53_000), (1, 3000), (2, 103_000)],
                )
                skipped = [c for c in verdict["caveats"] if c["code"] == "files_skipped"]
                self.assertEqual(len(skipped), 2 if path == "job" else 0)

    def test_ranks_come_from_file_names_if_need_be(self):
        paths = [self.write(f"rank-{rank}.json", trace(rank)) for rank in (10, 4)]
        verdict = self.tool("gpu_busy_verdict", self.load(*paths)["profile"])
        self.assertEqual(
            sorted((d["rank"], d["activities"]) for d in verdict["devices"]), [(4, 4), (10, 10)]
        )
        self.assertIn("ranks_assumed", [c["code"] for c in verdict["caveats"]])

    def test_a_changed_file_is_noticed(self):
        content = json.dumps(dict(metadata="x" * 100_000, **trace()))
        path = self.write("t.json", content)
        self.assertFalse(self.load(path)["already_imported"])
        self.assertTrue(self.load(self.scratch / "." / "t.json")["already_imported"])
        times = path.stat()
        self.write("t.json", content.replace("4.25", "5.25"))  # the same size and head
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        again = self.load(path)
        self.assertEqual((again["profile"], again["previous"]), ("t", "t.previous"))
        self.assertEqual(self.measure("t")[0][0][1], 20 * 5250)
        self.assertEqual(self.measure("t.previous")[0], figures(20))

    def test_a_chosen_name_keeps_its_content(self):
        self.load(self.write("t.json", trace(5)), "--name", "before")
        self.assertEqual(self.load(self.write("t.json", trace(6)))["profile"], "t")
        self.assertEqual(self.measure("before")[0], figures(5))

    def test_imports_may_race_into_a_new_store(self):
        paths = [self.write(f"{i % 3}.json", trace(10 + i % 3)) for i in range(6)]
        jobs = [
            subprocess.Popen([BIN, "import", path], env=self.env, stdout=subprocess.DEVNULL)
            for path in paths
        ]
        self.assertEqual([job.wait(60) for job in jobs], [0] * 6)
        self.assertEqual(
            sorted(p["name"] for p in self.tool("list_profiles")["profiles"]), list("012")
        )
        self.assertEqual(len(list(self.store.glob("profiles/*"))), 3)

    def start_slow_import(self, **options):
        """Returns an import that is stopped in the middle of reading."""
        path = self.write("slow.json", json.dumps(trace()).replace("]}", " " * 20_000_000 + "]}"))
        job = subprocess.Popen(
            [BIN, "import", path], env=self.env, stdout=subprocess.DEVNULL, **options
        )
        self.addCleanup(job.kill)
        while not list(self.store.glob("profiles/*/scratch")):
            self.assertIsNone(job.poll())
        job.send_signal(signal.SIGSTOP)
        return job

    def test_an_interrupted_import_cleans_up(self):
        job = self.start_slow_import()
        job.send_signal(signal.SIGTERM)
        job.send_signal(signal.SIGCONT)
        self.assertEqual(job.wait(60), -signal.SIGTERM)
        self.assertEqual(list(self.store.glob("*/*")), [])

    def test_a_terminal_gets_a_progress_bar(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        job = self.start_slow_import(stderr=theirs)
        time.sleep(0.25)  # a quick import shows none
        job.send_signal(signal.SIGCONT)
        self.assertEqual(job.wait(60), 0)
        os.set_blocking(ours, False)
        self.assertRegex(
            os.read(ours, 1 << 16).decode(), r"(?s)reading +\[#* *\] +\d+% of 20.0 MB.*\r\x1b\[K$"
        )


if __name__ == "__main__":
    main()
