"""A registry for npm, pip and git on loopback. It also plays the user's proxy.

Each folder `packages/NAME/VERSION` is a release, and `NAME.git` a repository. A Python release with
a pyproject.toml has no wheel. The files of the package `moved` redirect to the first argument. Each
request's target is written to `requests`.
"""

import gzip
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


def uploaded(release):
    """Version 1.0 came in 2020, 1.1 in 2021, and so on."""
    return f"202{release.name.split('.')[1]}-01-01T00:00:00Z"


def tarball(release, top):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(release, top)
    return gzip.compress(packed.getvalue(), mtime=0)


def python_file(release):
    stem = f"{release.parent.name}-{release.name}"
    if (release / "pyproject.toml").exists():
        return f"{stem}.tar.gz", tarball(release, stem)
    files = {file.name: file.read_text() for file in sorted(release.iterdir())}
    heading = f"Metadata-Version: 2.1\nName: {release.parent.name}\nVersion: {release.name}\n"
    details = {
        "METADATA": heading + files.pop("METADATA", ""),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": files.pop("entry_points.txt", ""),
        "RECORD": "".join(f"{name},,\n" for name in files),
    }
    files |= {f"{stem}.dist-info/{name}": text for name, text in details.items()}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def for_npm(name, releases, base):
    found = {"name": name, "dist-tags": {"latest": releases[-1].name}, "versions": {}, "time": {}}
    for release in releases:
        dist = {
            "tarball": f"{base}/{release.name}/{name}-{release.name}.tgz",
            "shasum": hashlib.sha1(tarball(release, "package")).hexdigest(),
        }
        manifest = json.loads((release / "package.json").read_text())
        found["versions"][release.name] = {**manifest, "dist": dist}
        found["time"][release.name] = uploaded(release)
    return found


def for_pip(name, releases, base):
    files = [
        {
            "filename": file,
            "url": f"{base}/{release.name}/{file}",
            "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
            "upload-time": uploaded(release),
        }
        for release in releases
        for file, content in [python_file(release)]
    ]
    return {"meta": {"api-version": "1.0"}, "name": name, "files": files}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_CONNECT(self):
        """What follows is read as further requests."""
        self.send_response(200)
        self.end_headers()
        self.close_connection = False

    def git(self, name, body):
        options = ["--stateless-rpc"] if body else ["--stateless-rpc", "--advertise-refs"]
        said = subprocess.check_output(["git", "upload-pack", *options, name], input=body)
        start = b"" if body else b"001e# service=git-upload-pack\n0000"
        kind = "result" if body else "advertisement"
        self.answer(200, start + said, Content_Type=f"application/x-git-upload-pack-{kind}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.git(urlsplit(self.path).path.split("/")[2], body)

    def do_GET(self):
        _, kind, name, *file = urlsplit(self.path).path.split("/")
        folder, base = Path("packages", name), f"http://{self.headers['Host']}/files/{name}"
        if kind == "git":
            self.git(name, b"")
        elif not folder.exists():
            self.answer(404, b"{}")
        elif kind == "npm":
            found = for_npm(name, sorted(folder.iterdir()), base)
            self.answer(200, json.dumps(found).encode(), Content_Type="application/json")
        elif kind == "simple":
            found = json.dumps(for_pip(name, sorted(folder.iterdir()), base)).encode()
            self.answer(200, found, Content_Type="application/vnd.pypi.simple.v1+json")
        elif name == "moved":
            self.answer(302, b"", Location=f"{sys.argv[1]}/{file[1]}")
        elif file[1].endswith(".tgz"):
            self.answer(200, tarball(folder / file[0], "package"))
        else:
            self.answer(200, python_file(folder / file[0])[1])

    def do_HEAD(self):
        self.do_GET()

    def log_request(self, *_):
        with open("requests", "a") as requests:
            print(self.path, self.headers["Proxy-Authorization"], file=requests)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"listening on 127.0.0.1:{server.server_port},", file=sys.stderr, flush=True)
server.serve_forever()
