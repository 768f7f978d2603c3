#!/usr/bin/env python3
"""Time what has to be instant: a change that touches no server, and a long tool list."""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SERVERS = 20
OTHER_FILES = 5000
TOOLS = 1000


def median_seconds(command: list[str], folder: Path) -> float:
    def once() -> float:
        start = time.monotonic()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - start

    return statistics.median(once() for _ in range(5))


def untouched(binary: str, folder: Path) -> None:
    """A repository with servers and a web app, in which only the web app changes."""
    for index in range(SERVERS):
        language = ["python", "typescript"][index % 2]
        shutil.copytree(EXAMPLES / language / "fixed", folder / "servers" / f"s{index}")
    for index in range(OTHER_FILES):
        page = folder / "web" / f"part{index % 100}" / f"page{index}.js"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(f"export const page = {index};\n" * 50)
    # A script in no package of its own may be a server's, so a change to it would be audited.
    (folder / "web" / "package.json").write_text('{"name": "web"}')
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@mail.example"]
    for step in [["init", "-q"], ["add", "-A"], ["commit", "-qm", "base"]]:
        subprocess.run([*git, *step], cwd=folder, check=True)
    for changed in ["README.md", "web/part0/page0.js"]:
        (folder / changed).write_text("// changed\n")
        seconds = median_seconds([binary, "scan", "--base", "HEAD"], folder)
        print(f"{changed}: {seconds:.2f}s")


def listing(binary: str, folder: Path) -> None:
    """A saved list of tools, each with five sentences and four described parameters."""

    def tool(index: int) -> dict[str, object]:
        description = (
            f"Lists the records of collection {index}, newest first. Use the cursor from the last"
            f" reply to get the next page. At most {index + 10} records are returned. Call"
            f" list_records_{index // 2} first to get a valid id. Archived records are left out."
        )
        fields = {
            name: {"type": "string", "description": f"The {name} to use for collection {index}."}
            for name in ["id", "cursor", "filter", "order"]
        }
        schema = {"type": "object", "properties": fields}
        return {"name": f"list_records_{index}", "description": description, "inputSchema": schema}

    (folder / "tools.json").write_text(json.dumps([tool(index) for index in range(TOOLS)]))
    print(f"{TOOLS} tools: {median_seconds([binary, 'scan', 'tools.json'], folder):.2f}s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="mcpgate")
    binary = str(Path(shutil.which(parser.parse_args().bin) or "").resolve())
    for suite in (untouched, listing):
        with tempfile.TemporaryDirectory() as folder:
            suite(binary, Path(folder))


if __name__ == "__main__":
    main()
