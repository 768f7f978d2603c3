#!/usr/bin/env python3
"""Time `--install` on a warm cache, beside the project's own manager on its warm cache."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
# Each example, how it gets a lock file, and how its manager installs and builds it.
PROJECTS = [
    ("typescript", "true", "npm ci --prefer-offline --no-audit && npm run build"),
    ("python", "uv lock", "uv sync --frozen"),
]


def seconds(command: list[str], folder: Path, status: int) -> float:
    start = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != status or "install-failed" in done.stdout:
        raise SystemExit(done.stdout + done.stderr)
    return time.monotonic() - start


def measure(binary: str, project: Path, line: str) -> tuple[float, float]:
    """The server's command ends at once, so a scan without the install is all the rest."""
    copy = project.with_name("copy")
    shutil.copytree(project, copy)
    alone = seconds(["sh", "-c", line], copy, 0)
    shutil.rmtree(copy)
    installing = seconds([binary, "scan", "--install", "--", "false"], project, 3)
    return alone, installing - seconds([binary, "scan", "--", "false"], project, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="mcpgate")
    binary = str(Path(shutil.which(parser.parse_args().bin) or "mcpgate").resolve())
    for language, locking, line in PROJECTS:
        with tempfile.TemporaryDirectory() as scratch:
            project = Path(scratch) / "project"
            shutil.copytree(EXAMPLES / language / "fixed", project)
            seconds(["sh", "-c", locking], project, 0)
            # The first round warms both caches.
            rounds = [measure(binary, project, line) for _ in range(6)][1:]
        alone, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"{language}: alone {alone:.2f}s, mcpgate {ours:.2f}s, more {ours - alone:+.2f}s")


if __name__ == "__main__":
    main()
