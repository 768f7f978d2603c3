"""Reads CEF with a parser that is not ours, and prints its records as JSON."""

import json
import sys

import cefp

with open(sys.argv[1], encoding="utf-8", newline="\n") as lines:
    print(json.dumps([cefp.parse(line.removesuffix("\n")) for line in lines]))
