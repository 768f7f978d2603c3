#!/usr/bin/env python3
"""Time the source analysis beside parsing alone, a peer, and ten times the code."""

import argparse
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from score import unpack

PACKAGE = {"package": "mcp-atlassian", "ecosystem": "pypi"}
VERSION = "0.13.1"
MODULE = "mcp_atlassian"
COPIES = 10
ROUNDS = 15


@dataclass(order=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def run(command: list[str]) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        raise SystemExit(f"{command} exited with {child.returncode}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_s, usage.ru_maxrss / 1024)


def measure(commands: dict[str, list[str]], rounds: int) -> list[Cost]:
    """Each command's median run. They take turns, so that other work slows them all alike."""
    turns = [[run(command) for command in commands.values()] for _ in range(rounds)]
    medians = [sorted(costs)[rounds // 2] for costs in zip(*turns, strict=True)]
    for label, cost in zip(commands, medians, strict=True):
        print(
            f"{label:10} {cost.wall_s:7.3f} s wall {cost.cpu_s:7.3f} s CPU {cost.peak_mb:6.0f} MB"
        )
    return medians


def multiply(source: Path, target: Path) -> None:
    """Copy the package under new names, so that each copy imports only itself."""
    for path in (source / MODULE).rglob("*.py"):
        for number in range(COPIES):
            module = f"{MODULE}{number}"
            copy = target / module / path.relative_to(source / MODULE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes().replace(MODULE.encode(), module.encode()))


def compare(label: str, first: Cost, second: Cost) -> None:
    wall, cpu = first.wall_s / second.wall_s, first.cpu_s / second.cpu_s
    print(f"{label:22} {wall:6.1f} by wall time {cpu:6.1f} by CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timer", default="target/release/examples/time")
    parser.add_argument("--peer", help="the agent-audit-kit executable")
    args = parser.parse_args()
    folder = unpack(PACKAGE, VERSION)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        multiply(folder, Path(scratch))
        commands = {
            "parse": [args.timer, "parse", str(folder)],
            "analyse": [args.timer, "analyse", str(folder)],
            "ten times": [args.timer, "analyse", scratch],
        }
        parse, once, tenfold = measure(commands, ROUNDS)
    compare("analyse / parse", once, parse)
    compare("ten times / analyse", tenfold, once)
    if args.peer:
        [peer] = measure({"peer": [args.peer, "scan", str(folder)]}, 3)
        compare("peer / analyse", peer, once)


if __name__ == "__main__":
    main()
