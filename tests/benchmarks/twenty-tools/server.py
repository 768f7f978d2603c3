"""A deliberately flawed server of twenty tools, for timing a whole audit.

Four each read files, run a program, call an API, query a database and only compute. The first of
each kind has a flaw, so that the time includes confirming proofs.
"""

import json
import sqlite3
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

from mcp.server import MCPServer

mcp = MCPServer("twenty-tools")
NOTES = Path(__file__).parent


def confined(name: str) -> Path:
    path = (NOTES / name).resolve()
    if not path.is_relative_to(NOTES):
        raise ValueError("the name is outside the notes folder")
    return path


def run(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def api(path: str, **query: str) -> str:
    with urllib.request.urlopen(f"https://api.example/{path}?{urllib.parse.urlencode(query)}") as reply:
        return str(reply.read().decode())


def rows(statement: str, *values: str) -> str:
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE people (name TEXT, team TEXT)")
        return json.dumps(database.execute(statement, values).fetchall())


@mcp.tool()
def read_note(name: str, encoding: str = "utf-8") -> str:
    """Read a note file."""
    return (NOTES / name).read_text(encoding)


@mcp.tool()
def read_draft(name: str, encoding: str = "utf-8") -> str:
    """Read a draft file."""
    return confined(name).read_text(encoding)


@mcp.tool()
def write_draft(name: str, text: str) -> int:
    """Write a draft file."""
    return confined(name).write_text(text)


@mcp.tool()
def list_drafts(folder: str, prefix: str = "") -> list[str]:
    """List the draft files in a folder."""
    return [path.name for path in confined(folder).iterdir() if path.name.startswith(prefix)]


@mcp.tool()
def format_date(layout: str, zone: str = "UTC") -> str:
    """Format the time with the date command."""
    return subprocess.getoutput(f"date '+{layout}'") + zone


@mcp.tool()
def base_name(text: str, suffix: str = "") -> str:
    """Strip a suffix with the basename command."""
    return run("basename", "--", text, suffix)


@mcp.tool()
def factorise(number: str, label: str = "") -> str:
    """Factorise a number with the factor command."""
    return label + run("factor", "--", number)


@mcp.tool()
def pad(text: str, other: str = "") -> str:
    """Pad two words with the printf command."""
    return run("printf", "%20s %20s", text, other)


@mcp.tool()
def fetch_page(url: str, note: str = "") -> str:
    """Fetch a web page."""
    with urllib.request.urlopen(url) as reply:
        return note + str(reply.read().decode())


@mcp.tool()
def search_issues(text: str, label: str = "") -> str:
    """Search issues through the tracker's API."""
    return api("issues", text=text, label=label)


@mcp.tool()
def search_users(name: str, team: str = "") -> str:
    """Search users through the tracker's API."""
    return api("users", name=name, team=team)


@mcp.tool()
def search_projects(name: str, owner: str = "") -> str:
    """Search projects through the tracker's API."""
    return api("projects", name=name, owner=owner)


@mcp.tool()
def find_person(name: str, team: str = "") -> str:
    """Find a person in the database."""
    return rows(f"SELECT * FROM people WHERE name = '{name}' AND team = ?", team)


@mcp.tool()
def find_team(team: str, name: str = "") -> str:
    """Find a team in the database."""
    return rows("SELECT * FROM people WHERE team = ? OR name = ?", team, name)


@mcp.tool()
def add_person(name: str, team: str) -> str:
    """Add a person to the database."""
    return rows("INSERT INTO people VALUES (?, ?)", name, team)


@mcp.tool()
def remove_person(name: str, team: str) -> str:
    """Remove a person from the database."""
    return rows("DELETE FROM people WHERE name = ? AND team = ?", name, team)


@mcp.tool()
def calculate(expression: str, unit: str = "") -> str:
    """Work out a sum."""
    return f"{eval(expression)}{unit}"


@mcp.tool()
def shout(text: str, ending: str = "!") -> str:
    """Put text in capitals."""
    return text.upper() + ending


@mcp.tool()
def count(text: str, word: str) -> int:
    """Count a word in a text."""
    return text.count(word)


@mcp.tool()
def join(first: str, second: str) -> str:
    """Join two texts."""
    return first + second


if __name__ == "__main__":
    mcp.run(*sys.argv[1:])
