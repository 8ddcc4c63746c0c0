#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Run the vendor-neutral tests of rdma-core, as Debian ships them, and print one line for each:
pass, skip or fail, a tab, its name, a tab, and the reason.

usage: rdma_core_suite.py DEVICE [NAME_PART...]
"""
import gzip
import os
import pathlib
import re
import signal
import sys
import tempfile
import unittest

SOURCE = pathlib.Path("/usr/share/doc/rdma-core/tests")
VENDOR = re.compile("mlx5|efa|cuda")
PATIENCE_SECONDS = 300


def unpack(top):
    (top / "tests").mkdir()
    for path in SOURCE.glob("*.py*"):
        if not VENDOR.search(path.name) or not path.name.startswith("test_"):
            data = path.read_bytes()
            text = gzip.decompress(data) if path.suffix == ".gz" else data
            (top / "tests" / path.name.removesuffix(".gz")).write_bytes(text)


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def name_of(test):
    return test.id().removeprefix("tests.")


def judge(test):
    result = unittest.TestResult()
    test.run(result)
    for _, trace in result.errors + result.failures:
        print(trace, file=sys.stderr)
        return "fail", trace.strip().splitlines()[-1]
    return ("skip", result.skipped[0][1]) if result.skipped else ("pass", "")


def run_apart(test):
    """In a process of its own, so that a crash or a hang is one failure."""
    child = os.fork()
    if child == 0:
        signal.alarm(PATIENCE_SECONDS)
        verdict, reason = judge(test)
        print(verdict, name_of(test), " ".join(reason.split()), sep="\t", flush=True)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status != 0:
        print("fail", name_of(test), f"ended with status {status}", sep="\t", flush=True)


def main():
    device, *wanted = sys.argv[1:]
    with tempfile.TemporaryDirectory() as top:
        unpack(pathlib.Path(top))
        sys.path[:0] = [top, os.path.join(top, "tests")]
        sys.argv[1:] = ["--dev", device]
        import tests
        tests.parser.parse_args()
        for test in flatten(unittest.defaultTestLoader.loadTestsFromModule(tests)):
            if not wanted or any(part in name_of(test) for part in wanted):
                run_apart(test)


if __name__ == "__main__":
    main()
