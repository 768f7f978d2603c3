#!/usr/bin/env bash
# Usage: engine.sh
# Runs a private Docker engine until standard input closes. Once it answers, prints the path of its
# socket and that of its network namespace. Needs root.
#
# The engine has its own network, mounts and processes, and keeps its data in memory, so the kernel
# clears all of it away. It touches neither the firewall nor an engine that the machine already has.
set -euo pipefail

serve() {
  local folder=$1
  # The engine and containerd use these whatever they are told.
  mount -t tmpfs tmpfs /run
  if [[ -d /etc/docker ]]; then mount -t tmpfs tmpfs /etc/docker; fi
  mount -t tmpfs tmpfs "$folder/data"
  ip link set lo up
  dockerd --data-root "$folder/data" --exec-root /run/engine --host "unix://$folder/docker.sock" \
    --iptables=false --ip-forward=false --bridge=none --storage-driver overlay2 \
    --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/${folder##*/}" \
    </dev/null >"$folder/log" 2>&1 &
  until docker --host "unix://$folder/docker.sock" version >/dev/null 2>&1; do
    if ! kill -0 $! 2>/dev/null || ((SECONDS > 120)); then
      tail -n 20 "$folder/log" >&2
      exit 1
    fi
    sleep 0.2
  done
  printf '%s\n' "$folder/docker.sock" "$2"
  cat >/dev/null
}

clean_up() {
  find /sys/fs/cgroup -depth -type d -path "*/${folder##*/}*" -delete 2>/dev/null || true
  rm -rf "$folder"
}

# Under /tmp whatever TMPDIR says, since a socket's path has to be short.
folder=$(mktemp -d /tmp/e2e-engine-XXXXXX)
trap clean_up EXIT
mkdir "$folder/data"
export -f serve
(exec unshare --net --mount --pid --fork --kill-child --mount-proc \
  bash -euc 'serve "$@"' engine "$folder" "/proc/$BASHPID/ns/net")
