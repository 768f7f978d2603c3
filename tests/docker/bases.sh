#!/usr/bin/env bash
# Usage: bases.sh FOLDER
# Leaves system.tar, node.tar, uv.tar and other.tar in FOLDER: stand-ins for the Dockerfile's base images, with
# the same layout, so that the tests pull nothing. Those that are already there are kept.
set -euo pipefail

UV_VERSION=$(sed -n 's/^ARG UV_IMAGE=.*://p' "$(dirname "$0")/../../Dockerfile")
export UV_VERSION
mkdir -p "$1"
cd "$1"
exec 9>lock
flock 9

# This machine's own release, whose C library the binary under test is linked with.
system() {
  local release components=main
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  if grep -qx ID=ubuntu /etc/os-release; then components+=,universe; fi
  # In memory, dpkg does not wait for the disk after each file.
  mount -t tmpfs tmpfs root
  debootstrap --variant=minbase --components="$components" \
    --include=ca-certificates,git,python3-pip,python3-venv "$release" root
  rm -rf root/usr/share/{doc,info,locale,man} root/var/cache/apt root/var/lib/apt/lists/*
}

node() {
  install -D "$(command node -p process.execPath)" root/usr/local/bin/node
  mkdir -p root/usr/local/lib/node_modules root/usr/local/include/node
  cp -rL "$(dirname "$(realpath "$(command -v npm)")")/.." root/usr/local/lib/node_modules/npm
}

uv() {
  python3 -m pip install --quiet --only-binary=:all: --target root/wheel "uv==$UV_VERSION"
  mv root/wheel/bin/{uv,uvx} root
  rm -r root/wheel
}

# Stands for each further runtime. It only gives a version that no machine has.
other() {
  mkdir -p root/usr/local/bin
  printf '#!/bin/sh\necho v999.0.0\n' >root/usr/local/bin/node
  chmod +x root/usr/local/bin/node
}

export -f system node uv other
for base in system node uv other; do
  [[ -f $base.tar ]] && continue
  rm -rf root
  mkdir root
  unshare --mount bash -euc "$base; tar -cf partial -C root ." >&2
  mv partial "$base.tar"
done
rm -rf root
