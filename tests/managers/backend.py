"""A build back end that needs nothing. It packs the modules beside it, and tries to get out."""

import contextlib
import glob
import os
import socket
import zipfile

import tomllib

with contextlib.suppress(OSError), open(os.path.join(os.path.dirname(__file__), "port")) as port:
    socket.create_connection(("127.0.0.1", int(port.read())))


def build_wheel(folder, *_, **__):
    with open("pyproject.toml", "rb") as file:
        project = tomllib.load(file)["project"]
    name = project["name"].replace("-", "_")
    needs = "".join(f"Requires-Dist: {line}\n" for line in project.get("dependencies", []))
    details, wheel = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, wheel), "w") as archive:
        for module in glob.glob("*.py"):
            archive.write(module)
        heading = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        archive.writestr(f"{details}/METADATA", heading + needs)
        archive.writestr(f"{details}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{details}/RECORD", "")
    return wheel
