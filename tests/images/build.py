"""Builds an image from this machine's programs, with no engine.

    build.py FOLDER CONFIG DESTINATION [PROGRAM_OR_FOLDER...]

The lower layer has the programs with their libraries, and the upper one has FOLDER's files.
DESTINATION is a `.tar`, a folder for the OCI layout, or `http://HOST/NAME:TAG` to push to.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

MEDIA = "application/vnd.oci.image"
LOGIN = "Basic " + base64.b64encode(b"tester:made-up-password").decode()
UNNEEDED = re.compile(r"/(test|config-\d[^/]*|idlelib|lib2to3|ensurepip|pydoc_data)(/|$)")


def packed(files: dict[str, Path]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
        for name, path in files.items():
            archive.add(path, name.lstrip("/"), recursive=False)
    return stream.getvalue()


def runtime(names: list[str]) -> dict[str, Path]:
    files = {}
    for name in names:
        if os.path.isdir(name):
            found = (path for path in Path(name).rglob("*") if not UNNEEDED.search(str(path)))
            files |= {str(path): path for path in found if path.is_file()}
            continue
        program = Path(shutil.which(name) or name)
        files[name if "/" in name else f"/usr/local/bin/{name}"] = program
        linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=False)
        files |= {path: Path(path) for path in re.findall(r"(/\S+) \(", linked.stdout)}
    return files


def send(method: str, url: str, body: bytes, kind: str) -> str:
    headers = {"Content-Type": kind, "Authorization": LOGIN}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, body, headers, method=method)) as reply:
        return str(reply.headers["Location"])


def main(folder: str, config: str, destination: str, *programs: str) -> None:
    blobs = {}

    def blob(kind: str, content: bytes) -> dict[str, object]:
        digest = "sha256:" + hashlib.sha256(content).hexdigest()
        blobs[digest] = content
        return {"mediaType": f"{MEDIA}.{kind}", "digest": digest, "size": len(content)}

    own = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    layers = [
        blob("layer.v1.tar", packed(runtime(list(programs)))),
        blob("layer.v1.tar+gzip", gzip.compress(packed(own), 1)),
    ]
    whole = {"os": "linux", "config": json.loads(config)}
    settings = blob("config.v1+json", json.dumps(whole).encode())
    kind = f"{MEDIA}.manifest.v1+json"
    parts = {"schemaVersion": 2, "mediaType": kind, "config": settings, "layers": layers}
    manifest = json.dumps(parts).encode()

    if found := re.fullmatch(r"(http://[^/]+)/(.+):(.+)", destination):
        start = f"{found[1]}/v2/{found[2]}"
        for digest, content in blobs.items():
            upload = send("POST", f"{start}/blobs/uploads/", b"", "application/octet-stream")
            send("PUT", f"{upload}&digest={digest}", content, "application/octet-stream")
        send("PUT", f"{start}/manifests/{found[3]}", manifest, kind)
        return
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", manifest)]}
    files = {f"blobs/{digest.replace(':', '/')}": content for digest, content in blobs.items()}
    if destination.endswith(".tar"):
        names = list(files)
        listed = [{"Config": names[2], "Layers": names[:2]}]
        files["manifest.json"] = json.dumps(listed).encode()
        with tarfile.open(destination, "w") as archive:
            for name, content in files.items():
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
        return
    for name, content in {
        **files,
        "index.json": json.dumps(index).encode(),
        "oci-layout": b"{}",
    }.items():
        Path(destination, name).parent.mkdir(parents=True, exist_ok=True)
        Path(destination, name).write_bytes(content)


main(*sys.argv[1:])
