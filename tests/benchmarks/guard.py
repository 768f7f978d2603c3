#!/usr/bin/env python3
"""Time a round trip with and without the guard, and watch its memory over a million calls."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Process = subprocess.Popen[bytes]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
SOURCE = """
import wire
server = wire.MCPServer("echo")
@server.tool()
def echo(text: str):
    return text
server.run()
"""
SERVER = [sys.executable, "-c", SOURCE]
ROUNDS = 9
TIMED_CALLS = 3000
ALL_CALLS = 1_000_000
# Few enough that their answers fit in a pipe.
IN_FLIGHT = 100


@contextmanager
def started(command: list[str]) -> Iterator[Process]:
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=FIXTURES, stdin=pipe, stdout=pipe, stderr=quiet) as process:
        yield process


def exchange(process: Process, numbers: range) -> float:
    """Sends these calls at once, and returns the seconds until all are answered."""
    assert process.stdin and process.stdout
    calls = (
        {
            "jsonrpc": "2.0",
            "id": number,
            "method": "tools/call",
            "params": {"name": "echo", "arguments": {"text": f"call number {number}"}},
        }
        for number in numbers
    )
    lines = "".join(f"{json.dumps(call)}\n" for call in calls).encode()
    start = time.perf_counter()
    process.stdin.write(lines)
    process.stdin.flush()
    answers = [process.stdout.readline() for _ in numbers]
    seconds = time.perf_counter() - start
    if not all(b"call number" in answer for answer in answers):
        raise SystemExit(f"a call failed: {answers[0]!r}")
    return seconds


def resident_mb(process: Process) -> float:
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * int(os.sysconf("SC_PAGE_SIZE")) / 1e6


def round_trips(guarded: list[str]) -> None:
    times: dict[str, list[float]] = {"no guard": [], "guard and log": []}
    for _ in range(ROUNDS):
        for command, seconds in zip([SERVER, guarded], times.values(), strict=True):
            with started(command) as process:
                seconds += [exchange(process, range(at, at + 1)) for at in range(TIMED_CALLS)][100:]
    for name, seconds in times.items():
        print(f"{name:14} {statistics.median(seconds) * 1e6:6.1f} µs a round trip")


def memory(guarded: list[str]) -> None:
    with started(guarded) as process:
        for done in range(IN_FLIGHT, ALL_CALLS + 1, IN_FLIGHT):
            exchange(process, range(done - IN_FLIGHT, done))
            if done in (10_000, 100_000, ALL_CALLS):
                print(f"after {done:9,} calls {resident_mb(process):6.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="target/release/mcpgate")
    binary = str(Path(parser.parse_args().bin).resolve())
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for measure in (round_trips, memory):
        with tempfile.TemporaryDirectory() as folder:
            log = ["--log", f"{folder}/log"]
            measure([binary, "guard", "--allow", "echo", *log, "--", *SERVER])
            subprocess.run([binary, "verify", *log], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
