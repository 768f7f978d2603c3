#!/usr/bin/env python3
"""Measure the run-time half of an audit. Installs are done first, and are not timed."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TWENTY_TOOLS = ["--install", str(HERE / "twenty-tools")]
FILE_SERVER = "@modelcontextprotocol/server-filesystem"
WORKSPACE = "/srv/mcp/workspace"


@dataclass
class Run:
    seconds: float
    peak_mb: float
    server: dict[str, Any]


def own_memory_mb(pid: int) -> float:
    """The peak resident memory of mcpgate and its helpers, without the server's."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        is_own = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[0].endswith(b"mcpgate")
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for task in tasks for child in task.read_text().split()]
    except OSError:
        return 0
    peak = [int(line.split()[1]) / 1024 for line in status.splitlines() if line.startswith("VmHWM")]
    return sum(peak) + sum(map(own_memory_mb, children)) if is_own else 0


def scan(binary: str, words: list[str]) -> Run:
    with tempfile.TemporaryFile() as report:
        start, peak = time.monotonic(), 0.0
        with subprocess.Popen([binary, "scan", "--format", "json", *words], stdout=report) as audit:
            while audit.poll() is None:
                peak = max(peak, own_memory_mb(audit.pid))
                time.sleep(0.1)
        seconds = time.monotonic() - start
        report.seek(0)
        return Run(seconds, peak, json.load(report)["servers"][0])


def twenty(binary: str) -> None:
    """Twenty audits of a twenty-tool server: their time, and whether their findings agree."""
    scan(binary, TWENTY_TOOLS)
    runs = [scan(binary, TWENTY_TOOLS) for _ in range(20)]
    times = [run.seconds for run in runs]
    findings = runs[0].server["findings"]
    print(
        f"median={statistics.median(times):.1f}s slowest={max(times):.1f}s",
        f"peak={max(run.peak_mb for run in runs):.0f}MB",
        f"reached={sum(tool['reached'] for tool in runs[0].server['tools'])}",
        f"proven={sum(finding['evidence'] == 'proven' for finding in findings)}",
        f"distinct_findings={len({json.dumps(run.server['findings']) for run in runs})}",
    )


def seconds_in_checks(binary: str, words: list[str]) -> float:
    """From the log line that announces the authorization checks to the end of the audit."""
    command, start = [binary, "scan", *words], float("nan")
    environment = os.environ | {"MCPGATE_LOG": "info"}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment, text=True
    ) as audit:
        for line in audit.stderr or []:
            if "checking authorization" in line:
                start = time.monotonic()
    return time.monotonic() - start


def auth(binary: str) -> None:
    """What the authorization checks add to an audit of the twenty tools over HTTP.

    Their two starts of the server overlap the fuzzing, so the difference from an audit over stdio
    is given too. It also holds all that HTTP itself costs.
    """
    over_http = [*TWENTY_TOOLS, "--", "python3", "server.py", "streamable-http"]
    personas = scan(binary, over_http).server["personas"]
    pairs = [(scan(binary, over_http), scan(binary, TWENTY_TOOLS)) for _ in range(3)]
    checks = [seconds_in_checks(binary, over_http) for _ in range(3)]
    difference = statistics.median(http.seconds - stdio.seconds for http, stdio in pairs)
    print(
        f"checks={statistics.median(checks):.1f}s over_stdio={difference:+.1f}s",
        f"callable={len(personas[0]['callable'])} load={os.getloadavg()[0]:.1f}",
    )


def live(binary: str) -> None:
    """The time and memory of an audit of each server in servers.json."""
    runs = []
    for case in json.loads((HERE / "servers.json").read_text()):
        separator = "@" if case["ecosystem"] == "npm" else "=="
        words = [f"{case['ecosystem']}:{case['package']}{separator}{case['version']}"]
        words += [f"--with={pin}" for pin in case["with"]]
        scan(binary, ["--static-only", *words])
        words += [f"--env={name}={value}" for name, value in case["env"].items()]
        run = scan(binary, [*words, "--", *case["args"]])
        print(f"{case['package']:45} {run.seconds:6.1f}s {run.peak_mb:4.0f}MB", flush=True)
        runs.append(run)
    median = statistics.median(run.seconds for run in runs)
    print(f"median={median:.1f}s peak={max(run.peak_mb for run in runs):.0f}MB")


def observers(_binary: str) -> None:
    """What each observer adds to reading a file through the official file server. Needs root."""
    with tempfile.TemporaryDirectory() as folder:
        install = ["npm", "install", "--silent", "--ignore-scripts", f"{FILE_SERVER}@2026.8.31"]
        subprocess.run([*install, "--prefix", folder], check=True)
        node = shutil.which("node", path="/usr/local/bin:/usr/bin") or "node"
        call = ["read_text_file", json.dumps({"path": f"{WORKSPACE}/notes.txt"})]
        server = [node, f"node_modules/{FILE_SERVER}/dist/index.js", WORKSPACE]
        bench = ["cargo", "bench", "--quiet", "-p", "mcpgate-session", "--bench", "observers", "--"]
        subprocess.run([*bench, folder, *call, *server], cwd=HERE, check=True)


def main() -> None:
    suites = {suite.__name__: suite for suite in (twenty, auth, live, observers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--bin", default="mcpgate")
    arguments = parser.parse_args()
    suites[arguments.suite](arguments.bin)


if __name__ == "__main__":
    main()
