"""An MCP server for a folder of notes."""

import subprocess
from pathlib import Path
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

NOTES = Path(__file__).resolve().parent / "notes"

server = MCPServer("notes")


@server.tool()
def read_note(
    name: Annotated[str, Field(description="The note's file name, e.g. 'welcome.txt'")],
) -> str:
    """Read one file from the notes folder."""
    path = (NOTES / name).resolve()
    if not path.is_relative_to(NOTES):
        raise ToolError("That file is outside the notes folder.")
    return path.read_text(encoding="utf-8")


@server.tool()
def is_mentioned(phrase: str) -> bool:
    """Search the note files with grep, and tell whether any mentions a phrase."""
    search = subprocess.run(
        ["grep", "-riF", "--", phrase, "."],
        cwd=NOTES,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    return search.returncode == 0


@server.tool()
def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


def main() -> None:
    server.run()


if __name__ == "__main__":
    main()
