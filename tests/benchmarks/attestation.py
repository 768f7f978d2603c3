#!/usr/bin/env python3
"""Run a file of attestation test vectors through `mcpgate verify`.

The file holds a `trustRoot` and a list of `vectors`, each with `name`, `sad` (the document),
`context` and `expect`, as ATSA 1.0 publishes them.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def agrees(binary: str, vector: dict[str, Any], root: Path) -> bool:
    document = root.with_name("document.json")
    document.write_text(json.dumps(vector["sad"]))
    context, expect = vector["context"], vector["expect"]
    command = [binary, "verify", str(document), "--trust-root", str(root)]
    command += ["--origin", context["origin"], "--require", context["requiredClearance"]]
    command += ["--at", context["now"]]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    expected = (0, "admitted") if expect["admitted"] else (1, expect["reason"])
    found = (run.returncode, run.stdout.strip())
    if found != expected:
        print(f"{vector['name']}: expected {expected}, found {found} {run.stderr.strip()}")
    return found == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("--bin", default="mcpgate")
    arguments = parser.parse_args()
    suite = json.loads(arguments.vectors.read_text())
    vectors = suite["vectors"]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder) / "trust-root.json"
        root.write_text(json.dumps(suite["trustRoot"]))
        agreeing = sum(agrees(arguments.bin, vector, root) for vector in vectors)
    print(f"{agreeing} of {len(vectors)} vectors agree")
    return 0 if vectors and agreeing == len(vectors) else 1


if __name__ == "__main__":
    sys.exit(main())
