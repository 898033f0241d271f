"""Python frames at launch, from each real interpreter that this machine has."""

import os
import subprocess
import sys
from pathlib import Path

from fake_cuda import FakeCudaTest
from harness import SOURCE, main

MODEL = SOURCE / "tests" / "cuda" / "fake_model.py"
FLAGS = ["--full", "--python-frames"]
SUPPORTED = range(10, 14)


def interpreters():
    """By minor version: the system's and pyenv's."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = {}
    for path in [*pyenv.glob("versions/3.*/bin/python3"), sys.executable, "/usr/bin/python3"]:
        if os.access(path, os.X_OK):
            asking = [path, "-c", "import ctypes, sys; print(sys.version_info.minor)"]
            done = subprocess.run(asking, capture_output=True, text=True)
            if done.returncode == 0:
                found.setdefault(int(done.stdout), set()).add(os.path.realpath(path))
    return found


class PythonStacks(FakeCudaTest):
    found = interpreters()

    def paths(self, python):
        self.env["STALLSCOPE_STORE"] = str(self.scratch / python.replace("/", "_"))
        lines = self.record(FLAGS, MODEL, job=python)
        rows = self.tool("kernel_attribution", "job", full_paths="true")["rows"]
        self.assertEqual(len(rows), len(lines))
        return lines, {row["kernel"]: row["path"] for row in rows}

    def check(self, minor):
        if minor not in self.found:
            self.skipTest(f"there is no Python 3.{minor}")
        for python in self.found[minor]:
            lines, paths = self.paths(python)
            callers = {"called_back": "vergleich_größe", "generated": "batches"}
            for kernel, line in lines.items():
                frames = [frame for frame in paths[kernel] if "fake_model.py" in frame]
                expected = f"{callers.get(kernel, 'forward')} (fake_model.py:{line})"
                self.assertEqual(frames[-2], expected, python)
                self.assertTrue(frames[0].startswith("<module>"))
            names = [frame.split(" (")[0] for frame in paths["called_back"]]
            wanted = ["through_native_code", "bsearch", "vergleich_größe", "launch"]
            self.assertEqual([w for name in names for w in wanted if name.endswith(w)], wanted)

    def test_3_10(self):
        self.check(10)

    def test_3_11(self):
        self.check(11)

    def test_3_12(self):
        self.check(12)

    def test_3_13(self):
        self.check(13)

    def test_another_version_gets_native_frames_and_a_caveat(self):
        others = [minor for minor in self.found if minor not in SUPPORTED]
        if not others:
            self.skipTest("every Python here is supported")
        self.record(FLAGS, MODEL, job=min(self.found[max(others)]))
        self.assert_caveat(f"this is 3.{max(others)}")
        self.assertEqual(self.tool("kernel_attribution", "job")["attributed_pct"], 100)


if __name__ == "__main__":
    main()
