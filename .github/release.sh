#!/usr/bin/env bash
# The steps of a release that need no network. Run it in the repository's root.
#
#   plan OWNER/REPO         print the release's tag, image and action, as NAME=VALUE
#   pack TARGET FROM TO     put the binary from the folder FROM into an archive in the folder TO
#   npm TARGET FROM TO      put that binary into an npm package in the folder TO
#   launcher TO             write the npm package `mcpgate`, which picks one of those
#   sum FOLDER              write the archives' checksums to SHA256SUMS
#   tag IMAGE@DIGEST        tag a commit whose action and GitLab template use that image
set -euo pipefail

fail() {
  echo "error: $1" >&2
  exit 1
}

version=$(sed -n '/^\[workspace.package\]/,/^\[/s/^version = "\(.*\)"$/\1/p' Cargo.toml)
[[ $version ]] || fail "Cargo.toml has no workspace version"

require_unreleased() {
  if git show-ref --quiet --verify "refs/tags/v$version"; then
    fail "v$version is released already; raise the version in Cargo.toml"
  fi
}

plan() {
  require_unreleased
  echo "tag=v$version"
  echo "image=ghcr.io/$(tr '[:upper:]' '[:lower:]' <<<"$1"):$version"
  echo "action=$1@v$version"
}

pack() {
  local archive=$3/mcpgate-$version-$1
  mkdir -p "$3"
  if [[ $1 == *-windows-* ]]; then
    "$(command -v python || command -v python3)" -m zipfile \
      --create "$archive.zip" "$2/mcpgate.exe" LICENSE README.md
  else
    tar -czf "$archive.tar.gz" LICENSE README.md -C "$2" mcpgate
  fi
}

# Each as npm's name for it, then the start and the middle of Rust's.
platforms=(linux-x64:x86_64:linux linux-arm64:aarch64:linux darwin-x64:x86_64:darwin
  darwin-arm64:aarch64:darwin win32-x64:x86_64:windows)

# Takes the package's name, its further fields, the folder to write to, and its files.
npm_package() {
  local folder
  folder=$(mktemp -d)
  cp LICENSE README.md "${@:4}" "$folder"
  cat >"$folder/package.json" <<END
{
  "name": "$1",
  "version": "$version",
  "description": "A CI gate that proves what an MCP server's tools can be made to do",
  "license": "Apache-2.0",
  $2
}
END
  mkdir -p "$3"
  command npm pack --silent --pack-destination "$3" "$folder"
  rm -r "$folder"
}

npm() {
  local platform name processor system file=mcpgate
  if [[ $1 == *-windows-* ]]; then file=mcpgate.exe; fi
  for platform in "${platforms[@]}"; do
    IFS=: read -r name processor system <<<"$platform"
    if [[ $1 == "$processor"-*"$system"* ]]; then
      npm_package "mcpgate-$name" \
        "\"os\": [\"${name%-*}\"], \"cpu\": [\"${name#*-}\"], \"preferUnplugged\": true" "$3" "$2/$file"
      return
    fi
  done
  fail "npm has no name for \`$1\`"
}

launcher() {
  local platform choices=
  for platform in "${platforms[@]}"; do
    choices+="${choices:+, }\"mcpgate-${platform%%:*}\": \"$version\""
  done
  npm_package mcpgate "\"bin\": \"mcpgate.cjs\", \"optionalDependencies\": {$choices}" "$1" \
    packaging/npm/mcpgate.cjs
}

sum() {
  cd "$1"
  sha256sum mcpgate-* >SHA256SUMS
}

require_once() {
  [[ $(grep -cxF "$2" "$1") == 1 ]] || fail "$1 must have the line \`$2\` exactly once"
}

tag() {
  [[ $1 =~ ^[a-z0-9./_-]+@sha256:[0-9a-f]{64}$ ]] || fail "\`$1\` is not an image with a digest"
  require_unreleased
  require_once action.yml '  image: Dockerfile'
  require_once templates/mcpgate.yml '    image:'
  git checkout --quiet --detach
  sed -i "s|^  image: Dockerfile$|  image: docker://$1|" action.yml
  sed -i "s|^    image:$|&\n      default: $1|" templates/mcpgate.yml
  git -c user.name='github-actions[bot]' \
    -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
    commit --quiet --message "Release $version" action.yml templates/mcpgate.yml
  git tag "v$version"
}

case ${1:-}:$# in
  plan:2 | pack:4 | npm:4 | launcher:2 | sum:2 | tag:2) "$@" ;;
  *) fail "usage: release.sh plan OWNER/REPO | pack|npm TARGET FROM TO | launcher TO | sum FOLDER | tag IMAGE@DIGEST" ;;
esac
