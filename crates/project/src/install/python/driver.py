"""Runs pip or Poetry for mcpgate. While there is a network, nothing that was fetched may run.

The first argument is a verb, and the rest are the program's own.
"""

import compileall
import glob
import importlib
import importlib.util
import os
import runpy
import shutil
import sys
import venv
import zipfile
from typing import Any

WHEELS = "/srv/work/wheels"
SOURCE = "/srv/work/source"
UNBUILT = "mcpgate-unbuilt"
STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")


def pip_location() -> str:
    found = importlib.util.find_spec("pip")
    if found and found.origin:
        return os.path.dirname(os.path.dirname(found.origin))
    bundled = os.path.join(os.path.dirname(os.__file__), "ensurepip", "_bundled", "pip-*.whl")
    for wheel in glob.glob(bundled) + glob.glob("/usr/share/python-wheels/pip-*.whl"):
        return wheel
    sys.exit(f"{sys.executable} has no pip; install it (on Debian and Ubuntu: python3-pip)")


def pip(arguments: list[str]) -> int:
    sys.path.insert(0, os.environ.get("MCPGATE_PIP") or pip_location())
    importlib.import_module("pip")
    sys.path.pop(0)
    return int(importlib.import_module("pip._internal.cli.main").main(arguments))


def is_harmless(program: str, words: list[str]) -> bool:
    """Git runs nothing that it clones. Poetry asks its Python about itself, but also the Python of
    an environment into which it has installed, and that one would run what is there."""
    is_installed = os.path.isabs(program) and not os.access(os.path.dirname(program), os.W_OK)
    return program == "git" or (is_installed and words[1:5] == ["-I", "-W", "ignore", "-c"])


def refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    if event in STARTS and not (event == "subprocess.Popen" and is_harmless(*arguments[:2])):
        raise PermissionError("mcpgate starts no program while it fetches")


def keep_source(event: str, arguments: tuple[Any, ...]) -> None:
    """pip has unpacked a source package, and is about to run its build. That is done offline."""
    if event == "subprocess.Popen" and arguments[0] == sys.executable and arguments[2]:
        shutil.copytree(arguments[2], SOURCE, symlinks=True)
        os._exit(0)


def download(arguments: list[str]) -> int:
    sys.addaudithook(keep_source)
    sys.addaudithook(refuse_programs)
    return pip(["download", "--dest", WHEELS, "--no-build-isolation", *arguments])


def describe(arguments: list[str]) -> int:
    """Leaves a wheel's metadata where a source package has its own."""
    status = download(arguments)
    for wheel in glob.glob(f"{WHEELS}/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
            os.mkdir(SOURCE)
            with open(f"{SOURCE}/PKG-INFO", "wb") as file:
                file.write(archive.open(min(names, key=len)).read(1 << 20))
    return status


def release_time(arguments: list[str]) -> int:
    """Only for the pip that mcpgate pins, since these names are pip's private ones."""
    name, version = arguments
    command = importlib.import_module("pip._internal.commands").create_command("download")
    options = command.parse_args(["--disable-pip-version-check"])[0]
    with command.main_context():
        session = command.get_default_session(options)
        finder = command._build_package_finder(options, session, ignore_requires_python=True)
        files = [it.link for it in finder.find_all_candidates(name) if str(it.version) == version]
    print(min(file.upload_time for file in files if file.upload_time).isoformat())
    return 0


def poetry(arguments: list[str]) -> int:
    """Poetry would build a source package to learn what it needs. That is left to pip, offline."""
    inspection = importlib.import_module("poetry.inspection.info")

    def leave_unbuilt(path: object) -> None:
        open(UNBUILT, "w").close()
        raise inspection.PackageInfoError(path, "building from source is disabled")

    vars(inspection)["get_pep517_metadata"] = leave_unbuilt
    if os.path.exists(UNBUILT):
        print(f"# {UNBUILT}")
    sys.addaudithook(refuse_programs)
    sys.argv[1:] = arguments
    runpy.run_module("poetry", run_name="__main__")
    return 0


def compile_modules(_: list[str]) -> int:
    """A server is started many times and keeps nothing, so its modules are compiled now. pip would
    use one processor for that, and uv would run what it has installed."""
    compileall.compile_dir(os.path.join(sys.prefix, "lib"), quiet=2, workers=0)
    return 0


def install(arguments: list[str]) -> int:
    return pip(["install", "--no-compile", *arguments]) or compile_modules([])


def in_environment(arguments: list[str]) -> int:
    """Makes the environment in the first argument if need be, and runs a verb with its Python."""
    python = os.path.join(arguments[0], "bin", "python")
    if not os.path.exists(python):
        venv.create(arguments[0], symlinks=True)
    if len(arguments) == 1:
        return 0
    os.environ["MCPGATE_PIP"] = pip_location()
    os.execv(python, [python, "-I", __file__, *arguments[1:]])


if __name__ == "__main__":
    verbs = [
        pip,
        download,
        describe,
        release_time,
        poetry,
        compile_modules,
        install,
        in_environment,
    ]
    sys.exit({verb.__name__: verb for verb in verbs}[sys.argv[1]](sys.argv[2:]))
