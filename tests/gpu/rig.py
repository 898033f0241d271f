"""What the checks and the benchmark that need a real GPU share."""

import argparse
import json
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"
TRAIN = [sys.executable, str(WORKLOADS / "train.py")]

# From profiler/wire/wire.h.
WIRE_ATTACHED, WIRE_DETACHED = 13, 14


class Attachment(NamedTuple):
    """From the gate's closing before a window to its opening afterwards."""

    start_ns: int
    end_ns: int
    held_ns: tuple[int, int]


class Rig:
    """The binary, and a folder for the store, the programs and the saved events."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.binary = str(Path(options.binary).resolve())
        self.folder = Path(options.folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = ["--store", str(self.folder / "store")]

    @staticmethod
    def parser(description: str | None) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--binary", default="build/stallscope")
        parser.add_argument("--folder", default="build/gpu", help="for all output; start empty")
        return parser

    def program(self, name: str, *libraries: str) -> str:
        path = self.folder / name
        if not path.exists():
            flags = ["-O2", "-g", "-lineinfo", "-arch=native"]
            run(["nvcc", *flags, "-o", path, WORKLOADS / f"{name}.cu", *libraries])
        return str(path)

    def record(self, name: str, flags: str, command: list[Any], limit: float = 120) -> str:
        """Returns the job's output."""
        saving = ["--name", name, "--save-events", self.folder / f"{name}.stallrec"]
        return run([self.binary, "record", *self.store, *saving, *flags.split(), *command], limit)

    def tool(self, name: str, profile: Any, *flags: Any) -> Any:
        return json.loads(run([self.binary, name, *self.store, profile, *flags, "--json"]))

    def origin_ns(self, name: str) -> int:
        """The profile's time zero on the monotonic clock."""
        with open(self.folder / f"{name}.stallrec", "rb") as events:
            return int(struct.unpack_from("<q", events.read(56), 48)[0])

    def attachments(self, name: str) -> list[Attachment]:
        """Of a single process, from its saved events."""
        events = (self.folder / f"{name}.stallrec").read_bytes()
        at, opened, found = 24, (0, 0), []
        while at + 16 <= len(events):
            _, kind, fixed, tail = struct.unpack_from("<QHHI", events, at)
            if kind in (WIRE_ATTACHED, WIRE_DETACHED):
                _, _, start, end, held = struct.unpack_from("<IIqqq", events, at + 16)
                if kind == WIRE_ATTACHED:
                    opened = (start, held)
                else:
                    found.append(Attachment(opened[0], end, (opened[1], held)))
            at += 16 + (fixed + tail + 7) // 8 * 8
        return found


def run(command: list[Any], limit: float = 120) -> str:
    words = ["timeout", "-s", "KILL", str(limit), *map(str, command)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
