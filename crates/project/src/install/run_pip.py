"""Runs pip into a new virtual environment, and lets it start no other program.

`--only-binary` does not cover a dependency that a wheel names by URL, whose build pip would run.
Arguments: `fetch` or `build`, the environment's folder, then pip's own.
"""

import glob
import importlib.util
import os
import sys
import venv


def pip_location() -> str:
    found = importlib.util.find_spec("pip")
    if found and found.origin:
        return os.path.dirname(os.path.dirname(found.origin))
    bundled = os.path.join(os.path.dirname(os.__file__), "ensurepip", "_bundled", "pip-*.whl")
    for wheel in glob.glob(bundled) + glob.glob("/usr/share/python-wheels/pip-*.whl"):
        return wheel
    sys.exit(f"{sys.executable} has no pip; install it (on Debian and Ubuntu: python3-pip)")


def refuse_programs(event: str, _arguments: tuple[object, ...]) -> None:
    if event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
        raise PermissionError("mcpgate installs wheels only, and this needs a build")


def enter_environment(folder: str) -> None:
    """Starts this script again under the environment's own Python."""
    python = os.path.join(folder, "bin", "python")
    if not os.path.exists(python):
        venv.create(folder, symlinks=True)
    os.environ["MCPGATE_PIP"] = pip_location()
    os.execv(python, [python, "-I", *sys.argv])


def run_pip(location: str, is_fetching: bool, arguments: list[str]) -> None:
    sys.path.insert(0, location)
    importlib.import_module("pip")
    sys.path.pop(0)
    if is_fetching:
        # Nothing that is being installed can then be imported in place of an optional module.
        sys.path[:] = [folder for folder in sys.path if "site-packages" not in folder]
        sys.addaudithook(refuse_programs)
    sys.exit(importlib.import_module("pip._internal.cli.main").main(arguments))


if "MCPGATE_PIP" in os.environ:
    run_pip(os.environ["MCPGATE_PIP"], sys.argv[1] == "fetch", sys.argv[3:])
else:
    enter_environment(sys.argv[2])
