# The image of the GitHub Action, of the GitLab job and of `--sandbox docker`.
#
# It compiles mcpgate, unless the context holds a binary at dist/ARCH/mcpgate, where ARCH is what
# `uname -m` prints in the image: x86_64 or aarch64.

ARG RUST_IMAGE=rust:1.95-slim-trixie
ARG NODE_IMAGE=node:24-trixie-slim
ARG UV_IMAGE=ghcr.io/astral-sh/uv:0.13.15
ARG PYTHON_IMAGE=python:3.13-slim-trixie

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY . .
# Static, because a client on macOS or Windows copies it from here into the image of `--image`.
RUN set -eu; \
    binary="dist/$(uname -m)/mcpgate"; \
    if [ ! -f "$binary" ]; then \
        target=$(rustc --print host-tuple); \
        RUSTFLAGS="-C target-feature=+crt-static" \
            cargo build --release --locked --package mcpgate --target "$target"; \
        binary="target/$target/release/mcpgate"; \
    fi; \
    install -m 755 "$binary" /mcpgate; \
    rm -rf target

FROM ${NODE_IMAGE} AS node

FROM ${UV_IMAGE} AS uv

FROM ${PYTHON_IMAGE}
RUN set -eu; \
    missing=; \
    for package in ca-certificates git libstdc++6; do \
        dpkg --status "$package" >/dev/null 2>&1 || missing="$missing $package"; \
    done; \
    if [ -n "$missing" ]; then \
        apt-get update; \
        apt-get install --yes --no-install-recommends $missing; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm; \
    ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
COPY --from=uv /uv /uvx /usr/local/bin/
COPY --from=build /mcpgate /usr/local/bin/
ENTRYPOINT ["mcpgate"]
