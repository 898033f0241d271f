"""Builds the libFuzzer targets and runs them, starting from a sample of each format.

By default each target makes a fixed number of seeded runs, as in CI. With --seconds it explores,
and keeps its corpus under the build folder. An input that fails is saved there too.
"""

import argparse
import gzip
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(SOURCE / "tests" / "formats"))
import samples  # noqa: E402

SKIPPED = 77
RUNS = {"scanner": 4_000, "numeral": 20_000}
IMPORT_RUNS = 500


def kineto():
    def event(category, name, pid, start, **arguments):
        return dict(ph="X", cat=category, name=name, pid=pid, tid=7, ts=start, dur=2.5,
                    args=arguments)

    events = [
        {"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "/device:GPU:0"}},
        event("user_annotation", "ProfilerStep#1", 9, 1),
        event("cpu_op", "aten::mm", 9, 1, **{"Input Dims": [[2, 3]], "Call stack": "a.py(1): f"}),
        event("cuda_runtime", "cudaLaunchKernel", 9, 1.5, correlation=1),
        event("kernel", "gemm \u00e9", 0, 5, correlation=1, device=0, stream=7, grid=[1, 2, 3]),
        event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 0, 9e0, bytes=8, device=0),
        event("", "fusion", 0, 12, kernel_details="regs:8 grid:1,1,1"),
        {"ph": "B", "name": "open", "pid": 9, "tid": "a", "ts": 3},
        {"ph": "E", "pid": 9, "tid": "a", "ts": 4},
        {"ph": "i", "name": "[memory]", "pid": 9, "tid": 7, "ts": 2, "args": {"Bytes": 8}},
    ]
    return json.dumps({
        "deviceProperties": [{"id": 0, "name": "GPU", "numSms": 4}], "with_stack": True,
        "distributedInfo": {"rank": 1}, "traceEvents": events, "baseTimeNanoseconds": 5,
    }).encode()


def recording(full):
    """One of each message that matters; the layouts are in profiler/wire/wire.h."""
    def message(source, kind, layout, *fields, tail=b""):
        fixed = struct.pack("<" + layout, *fields)
        padding = bytes(-(len(fixed) + len(tail)) % 8)
        return struct.pack("<QHHI", source, kind, len(fixed), len(tail)) + fixed + tail + padding

    return b"stallscope events\n".ljust(24, b"\0") + b"".join([
        message(0, 128, "IIqqdd", 1, full, 10, 0, 0.01, 0.01),
        message(1, 1, "Iiqq", 1, 0, 9, 10, tail=b"job"),
        message(1, 2, "I", 1, tail=b"_Z1kv"),
        message(1, 3, "16si", b"uuid", 0),
        message(1, 129, "I", 1, tail=b"f\0a.py\0003p\0"),
        message(1, 13, "IIqqqqd", 1, 0, 20, 30, 10, 1, 100),
        message(1, 6, "QQqII", 1, 0, 35, 9, 0, tail=b"step"),
        message(1, 8, "qqQQIIIII", 40, 45, 1, 7, 1, 9, 1, 1, 2),
        message(1, 9, "qqQIIIIIB", 50, 60, 0, 1, 1, 7, 1, 0, 0),
        message(1, 9, "qqQIIIIIB", 70, 80, 8, 2, 0, 7, 0, 0, 1),
        message(1, 7, "Qq", 1, 85),
        message(1, 10, "QQIIIIII", 5, 16, 1, 1, 6, 3, 0, 2, tail=b"a.cu"),
        message(1, 14, "IIqqqqqQ", 1, 1, 90, 99, 9, 1, 90, 2),
        message(1, 15, "qQ", 2 * 10**9, 0),
        message(1, 16, "Q", 1, tail=b"code\0text"),
        message(0, 131, "IIqq", 1, 0, 38, 88),
        message(0, 133, "q", 2 * 10**9),
    ])


def seeds():
    found = samples.by_format()
    found["kineto"] = found["scanner"] = [kineto(), kineto().replace(b'"gemm', b'N/A, "a": "g"e')]
    found["cuda"] = [recording(0), recording(1)]
    found["numeral"] = [b"4,963,609.19", b"1.234,5e3", b"-1 000"]
    firsts = [inputs[0] for inputs in found.values()]
    found["detect"] = firsts + [gzip.compress(kineto(), mtime=0), samples.zstd_frame(kineto())]
    return found


def find_compiler():
    for compiler in filter(None, map(shutil.which, ["clang-14", "clang"])):
        with tempfile.TemporaryDirectory() as folder:
            probe = [compiler, "-fsanitize=fuzzer,address", "-xc", "-", "-o", f"{folder}/probe"]
            source = b"int LLVMFuzzerTestOneInput(void) { return 0; }"
            if subprocess.run(probe, input=source, capture_output=True).returncode == 0:
                return compiler
    print("clang with libFuzzer is not installed")
    sys.exit(SKIPPED)


def build(folder):
    if not (folder / "build.ninja").exists():
        subprocess.run(
            ["cmake", "-S", SOURCE, "-B", folder, "-G", "Ninja", "--log-level=ERROR",
             f"-DCMAKE_C_COMPILER={find_compiler()}", "-DCMAKE_BUILD_TYPE=Debug",
             "-DCMAKE_C_FLAGS_DEBUG=-gline-tables-only -fsanitize=fuzzer-no-link",
             "-DSTALLSCOPE_SANITIZE=ON", "-DSTALLSCOPE_FUZZ=ON"], check=True)
    subprocess.run(["ninja", "--quiet", "-C", folder, "stallscope-fuzz"], check=True)
    return folder / "stallscope-fuzz"


def fuzz(binary, target, inputs, seconds):
    # The store is scratch, and a disk's syncs would take most of the time.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) \
            as scratch:
        corpus = (binary.parent if seconds else Path(scratch)) / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (corpus / f"seed-{number}").write_bytes(data)
        amount = [f"-max_total_time={seconds}"] if seconds else \
            ["-seed=1", f"-runs={RUNS.get(target, IMPORT_RUNS)}"]
        # Leaks are looked for once, at exit: the shared writer grows between inputs.
        done = subprocess.run(
            [binary, corpus, *amount, "-timeout=20", "-detect_leaks=0", "-malloc_limit_mb=512",
             f"-artifact_prefix={binary.parent}/{target}-"],
            env=dict(os.environ, STALLSCOPE_FUZZ_TARGET=target,
                     STALLSCOPE_STORE=f"{scratch}/store"),
            capture_output=True, text=True, errors="replace")
    lines = done.stderr.splitlines()
    if done.returncode:
        print(f"{target}: FAILED", *[line for line in lines if "\tNEW" not in line
                                     and "\tREDUCE" not in line][-80:], sep="\n", flush=True)
    else:
        print(f"{target}:", *[line for line in lines if "\tDONE" in line], flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--build", type=Path, default=SOURCE / "build" / "fuzz")
    parser.add_argument("--seconds", type=int, default=0, help="for each target")
    options = parser.parse_args()
    binary, inputs = build(options.build.resolve()), seeds()
    listed = subprocess.run([binary], capture_output=True, text=True, check=True).stdout.split()
    passed = [fuzz(binary, target, inputs.get(target, []), options.seconds)
              for target in options.targets or dict.fromkeys(listed)]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
