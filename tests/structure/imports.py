"""Fails if the top-level modules of a crate import each other in a cycle."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

CRATES = Path(__file__).parents[2] / "crates"


def code_of(file: Path) -> str:
    """Without comments, whose links are no imports, and without the tests at its end."""
    text = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
    return re.sub(r"(?m)^\s*//.*", "", text)


def first_names(path: str) -> list[str]:
    """The names that follow a `::`. After a brace there are several."""
    if not path.startswith("{"):
        return re.findall(r"^\w+", path)
    tree = path[1 : path.index(";")]
    while (flat := re.sub(r"\{[^{}]*\}", "", tree)) != tree:
        tree = flat
    return re.findall(r"(?:^|,)\s*(\w+)", tree)


def imports(source: Path) -> dict[str, set[str]]:
    root = next(file for file in (source / "lib.rs", source / "main.rs") if file.exists())
    modules = set(re.findall(r"\bmod (\w+);", code_of(root))) - {"tests"}
    home = {module: module for module in modules}
    for module, names in re.findall(r"use (?:self::|crate::)?(\w+)::([^;]*);", code_of(root)):
        if module in modules:
            home = dict.fromkeys(re.findall(r"\w+", names), module) | home

    graph: dict[str, set[str]] = {module: set() for module in modules}
    for file in source.rglob("*.rs"):
        path = [part for part in file.relative_to(source).with_suffix("").parts if part != "mod"]
        if path[0] not in modules or path[-1] == "tests":
            continue
        code = code_of(file)
        for start in re.finditer(rf"(?<![\w:])(crate::|(super::){{{len(path)}}})", code):
            names = first_names(code[start.end() :])
            graph[path[0]] |= {home[name] for name in names if name in home} - {path[0]}
    return graph


def main() -> int:
    cycles = []
    for source in sorted(CRATES.glob("*/src")):
        try:
            TopologicalSorter(imports(source)).prepare()
        except CycleError as error:
            cycles.append(f"{source.parent.name}: {' -> '.join(reversed(error.args[1]))}")
    print("\n".join(cycles) or "No crate has an import cycle.")
    return 1 if cycles else 0


if __name__ == "__main__":
    sys.exit(main())
