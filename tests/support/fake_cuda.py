"""Runs jobs on the fake CUDA driver. It aborts a job wherever the real one would do harm."""

import json
import signal
import subprocess
import time

from harness import BIN, BUILD, StoreTest

FAKES = BUILD / "tests" / "cuda"
JOB = FAKES / "fake_job"
DENSE = ["--overhead", "100", "--interval", "4", "--window", "12", "--max-growth", "0"]


class FakeCudaTest(StoreTest):
    def setUp(self):
        super().setUp()
        self.log = self.scratch / "cupti.log"
        self.log.touch()
        self.env.update(LD_LIBRARY_PATH=str(FAKES), FAKE_LOG=str(self.log))

    def record(self, flags, *arguments, job=JOB, **faults):
        """Records the profile "job", which must succeed, and returns what each GPU really did."""
        done = self.run_cli(
            "record", "--name", "job", *flags, job, *arguments, env=dict(self.env, **faults)
        )
        return json.loads(done.stdout.splitlines()[-1])

    def start(self, flags, *command):
        recorder = subprocess.Popen(
            [BIN, "record", "--name", "job", *map(str, [*flags, *command])],
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(recorder.communicate)
        self.addCleanup(recorder.send_signal, signal.SIGTERM)
        self.addCleanup(recorder.send_signal, signal.SIGCONT)
        return recorder

    def events(self):
        """Each attach and detach of CUPTI: (what, pid, time in ns)."""
        lines = [line.split() for line in self.log.read_text().splitlines()]
        return [(what, int(pid), int(at)) for what, pid, at in lines]

    def attachments(self):
        return sum(what == "attach" for what, _, _ in self.events())

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, "the condition never held")
            time.sleep(0.002)

    def verdict(self):
        return self.tool("gpu_busy_verdict", "job")

    def assert_caveat(self, words):
        self.assertIn(words, json.dumps(self.verdict()["caveats"]))
