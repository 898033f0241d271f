"""The job comes first: whatever goes wrong, it ends as it would have without the profiler."""

import json
import os
import signal
import sqlite3
import subprocess
import time

from fake_cuda import DENSE, FAKES, JOB, FakeCudaTest
from harness import SOURCE, main


class Hazards(FakeCudaTest):
    def assert_detached(self):
        kinds = [what for what, _, _ in self.events()]
        self.assertEqual(kinds, ["attach", "detach"] * (len(kinds) // 2))

    def test_four_threads_through_many_windows(self):
        self.record([*DENSE, "--window", "2"], "threads", 2, 1)
        self.assertGreater(self.attachments(), 10)
        self.assert_detached()

    def test_a_job_linked_against_the_driver(self):
        self.record(DENSE, "threads", 1, 2, job=FAKES / "fake_job_linked")
        self.assertEqual(len(self.verdict()["devices"]), 2)
        self.assert_detached()

    def test_a_job_built_with_sanitizers(self):
        self.record(
            DENSE, "steps", 0.5, job=FAKES / "fake_job_sanitized", ASAN_OPTIONS="detect_leaks=0"
        )
        self.assertGreater(self.attachments(), 0)

    def test_arguments_results_and_lookups_pass_unchanged(self):
        self.record([], "arguments", 0)

    def test_a_kernel_that_waits_for_later_launches(self):
        for thread_waits in 0, 1:
            with self.subTest(thread_waits):
                self.env["STALLSCOPE_STORE"] = str(self.scratch / str(thread_waits))
                self.record(DENSE, "endless", 0, thread_waits)
                self.assert_caveat("did not finish in time")

    def test_exit_during_a_window(self):
        for scenario in "steps", "exit_elsewhere":
            with self.subTest(scenario):
                self.log.write_text("")
                self.run_cli("record", "--window", 5000, JOB, scenario, 0.6)
                self.assertEqual([what for what, _, _ in self.events()], ["attach", "detach"])

    def test_forked_children(self):
        self.record(DENSE, "forks", 1)
        self.assertEqual(len({pid for _, pid, _ in self.events()}), 1)

    def test_contexts_reset_during_windows(self):
        self.record(DENSE, "resets", 1.5)
        self.assertGreater(self.attachments(), 3)
        self.assert_detached()

    def test_a_job_that_reuses_the_socket_number(self):
        victim = self.scratch / "victim"
        self.record(DENSE, "descriptors", 0.6, victim)
        self.assertEqual(victim.read_bytes(), b"")
        self.assert_detached()

    def test_a_call_around_the_gate_keeps_cupti_attached(self):
        self.record(["--window", "50"], "bypass", 0.8)
        self.assertEqual([what for what, _, _ in self.events()], ["attach"])
        self.assert_caveat("cannot be paused")

    def test_no_windows_without_the_gate(self):
        self.record(DENSE, "-u", "LD_PRELOAD", JOB, "steps", 0.2, job="env")
        self.assertEqual(self.events(), [])
        self.assert_caveat("LD_PRELOAD")

    def test_no_permission_for_stall_samples(self):
        self.record(DENSE, "steps", 1.6, FAKE_NO_PERMISSION="1")
        self.assertGreater(self.verdict()["devices"][0]["busy_ns"], 0)
        self.assert_caveat("NVreg_RestrictProfilingToAdminUsers")

    def test_another_tool_holds_cupti(self):
        self.record(DENSE, "steps", 0.3, FAKE_CUPTI_TAKEN="1")
        self.assert_caveat("another profiler")

    def test_the_job_takes_cupti_during_a_window(self):
        for flags in ["--window", "5000"], ["--full"]:
            with self.subTest(flags):
                self.env["STALLSCOPE_STORE"] = str(self.scratch / flags[0])
                self.log.write_text("")
                self.record(flags, "neighbour", 1)
                self.assertEqual([e[0] for e in self.events()], ["attach", "detach", "attach"])
                self.assert_caveat("torch.profiler")

    def test_a_nearly_full_gpu_is_left_alone(self):
        self.record(DENSE, "steps", 0.3, FAKE_LOW_MEMORY="1")
        self.assertEqual(self.events(), [])
        self.assert_caveat("MB free")


class Collector(FakeCudaTest):
    def test_without_one_cupti_is_never_attached(self):
        build = FAKES.parents[1]
        env = dict(
            self.env,
            LD_PRELOAD=str(build / "libstallscope-gate.so"),
            CUDA_INJECTION64_PATH=str(build / "libstallscope-cuda.so"),
            STALLSCOPE_SOCKET=f"stallscope-test-{os.getpid()}",
            STALLSCOPE_FULL="16",
        )
        subprocess.run([JOB, "steps", "0.1"], env=env, check=True, capture_output=True)
        self.assertEqual(self.events(), [])

    def test_a_stopped_one_costs_records_not_time(self):
        go = self.scratch / "go"
        script = f"touch {go}; sleep 0.3; {JOB} flood 0 600000; echo exit $?"
        recorder = self.start(["--full"], "sh", "-c", script)
        self.wait_until(go.exists)
        recorder.send_signal(signal.SIGSTOP)
        truth = json.loads(recorder.stdout.readline())
        self.assertEqual(recorder.stdout.readline(), "exit 0\n")
        recorder.send_signal(signal.SIGCONT)
        self.assertEqual(recorder.wait(), 0)
        self.assertEqual(truth[0]["activities"], 600000)
        self.assert_caveat("missing")

    def test_killing_it_in_a_window_detaches_cupti(self):
        recorder = self.start(["--window", "5000"], "sh", "-c", f"{JOB} steps 1.5; echo exit $?")
        self.wait_until(self.attachments)
        recorder.kill()
        self.assertEqual(recorder.stdout.readlines()[-1], "exit 0\n")
        self.assertEqual([what for what, _, _ in self.events()], ["attach", "detach"])

    def test_killing_it_keeps_all_but_the_last_two_seconds(self):
        recorder = self.start(["--full"], "sh", "-c", f"{JOB} steps 4.5; echo exit $?")
        self.wait_until(self.attachments)
        began = time.monotonic()
        self.run_cli("import", next((SOURCE / "samples").glob("*.json.gz")))
        self.wait_until(lambda: self.verdict()["devices"])
        time.sleep(max(0, began + 3.5 - time.monotonic()))
        recorded = time.monotonic() - began
        recorder.kill()
        self.assertEqual(recorder.stdout.readlines()[-1], "exit 0\n")
        kept = self.verdict()["devices"][0]["active_span_ns"] / 1e9
        self.assertGreater(kept, min(recorded, 4.5) - 2)
        databases = [p for p in self.store.rglob("*") if p.suffix in (".db", ".sqlite")]
        self.assertGreater(len(databases), 2)
        for path in databases:
            check = sqlite3.connect(path).execute("PRAGMA integrity_check").fetchone()
            self.assertEqual(check, ("ok",))


class Command(FakeCudaTest):
    def test_stdio_and_the_exit_code_pass_through(self):
        done = self.run_cli(
            "record", "sh", "-c", "cat; echo oops >&2; exit 7", input="in\n", check=False
        )
        self.assertEqual((done.returncode, done.stdout), (7, "in\n"))
        self.assertTrue(done.stderr.startswith("oops\n"))
        self.assertIn("No process of the job started CUDA", done.stderr)

    def test_signals_reach_the_job(self):
        script = "trap 'echo got' USR1; trap 'exit 3' TERM; echo up; while :; do sleep 0.02; done"
        recorder = self.start([], "sh", "-c", script)
        self.assertEqual(recorder.stdout.readline(), "up\n")
        recorder.send_signal(signal.SIGUSR1)
        self.assertEqual(recorder.stdout.readline(), "got\n")
        recorder.terminate()
        self.assertEqual(recorder.wait(), 3)

    def test_death_by_a_signal_is_passed_on(self):
        done = self.run_cli("record", "sh", "-c", "kill -INT $$", check=False)
        self.assertEqual(done.returncode, -signal.SIGINT)

    def test_the_job_inherits_no_descriptor_or_signal_state(self):
        command = ["sh", "-c", "ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
        alone = subprocess.run(command, capture_output=True, text=True).stdout
        self.assertEqual(self.run_cli("record", *command).stdout, alone)

    def test_a_missing_command_leaves_no_profile(self):
        self.assertEqual(self.run_cli("record", "no-such-program", check=False).returncode, 127)
        self.assertEqual(self.tool("list_profiles")["profiles"], [])

    def test_doctor_tells_what_works(self):
        self.assertIn("Everything works", self.run_cli("doctor").stdout)
        denied = self.run_cli("doctor", check=False, env=dict(self.env, FAKE_NO_PERMISSION="1"))
        self.assertEqual(denied.returncode, 1)
        self.assertRegex(denied.stdout, r"ok +tracing.*\nFAILED +stall sampling.*\n.*CAP_SYS_ADMIN")


if __name__ == "__main__":
    main()
