"""What every end-to-end test shares: the binary, a scratch store and the reference data."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BIN = os.environ["STALLSCOPE_BIN"]
SOURCE = Path(os.environ["STALLSCOPE_SOURCE"])
BUILD = Path(os.environ["STALLSCOPE_BUILD"])
SHARED = Path(os.environ["STALLSCOPE_SHARED"])

needs_shared = unittest.skipUnless(SHARED.is_dir(), "the reference data is absent")


class StoreTest(unittest.TestCase):
    """A test with a scratch folder and an empty store of its own."""

    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="stallscope-test-")
        self.addCleanup(folder.cleanup)
        self.scratch = Path(folder.name)
        self.store = self.scratch / "store"
        self.env = dict(os.environ, STALLSCOPE_STORE=str(self.store))

    def run_cli(self, *args, check=True, timeout=120, **options):
        options.setdefault("env", self.env)
        done = subprocess.run(
            [BIN, *map(str, args)], capture_output=True, text=True, timeout=timeout, **options
        )
        if check:
            self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def tool(self, name, *args, **arguments):
        """Calls a tool through the CLI and returns its structured result."""
        flags = [part for key, value in arguments.items() for part in (f"--{key}", value)]
        return json.loads(self.run_cli(name, *args, *flags, "--json").stdout)


def main():
    """Runs the calling file's tests. Exits with 77, ctest's skip, if none of them could run."""
    result = unittest.main(exit=False, verbosity=2).result
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(77 if len(result.skipped) >= result.testsRun else 0)
