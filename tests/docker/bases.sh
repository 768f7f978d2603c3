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

# The packages that this machine has installed, since the binary under test is linked with its C library.
system() {
  local wanted packages
  mapfile -t wanted < <(dpkg-query -Wf '${Essential} ${Package}\n' | sed -n 's/^yes //p')
  wanted+=(ca-certificates git libstdc++6 python3-pip python3-venv)
  mapfile -t packages < <(apt-cache depends --recurse --installed --important "${wanted[@]}" |
    grep -Fxf <(dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p') | sort -u)
  mkdir -p root/usr/{bin,sbin,lib,lib64,local/bin} root/var/lib/dpkg
  ln -s usr/{bin,sbin,lib,lib64} root
  # Bytecode and certificates are made by install scripts, and so are in no package's list.
  shopt -s nullglob
  dpkg-query -L "${packages[@]}" | grep '^/' | grep -Ev '^/usr/share/(doc|info|locale|man)/' |
    while read -r path; do
      if [[ -e $path ]]; then printf '%s\n' "$path" "$path"/__pycache__/*; fi
    done | tar -cf - --no-recursion --files-from - /etc/ssl/certs/ca-certificates.crt 2>/dev/null |
    tar -xpf - --keep-directory-symlink -C root
  cp /usr/share/base-passwd/passwd.master root/etc/passwd
  cp /usr/share/base-passwd/group.master root/etc/group
  dpkg-query --status "${packages[@]}" >root/var/lib/dpkg/status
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
  bash -euc "$base; tar -cf partial -C root ." >&2
  mv partial "$base.tar"
done
rm -rf root
