# The image of the GitHub Action, of the GitLab job and of `--sandbox docker`.
#
# It compiles mcpgate, unless the context holds a binary at dist/ARCH/mcpgate, where ARCH is what
# `uname -m` prints in the image: x86_64 or aarch64.

ARG RUST_IMAGE=rust:1.95-slim-trixie
ARG NODE_IMAGE=node:24-trixie-slim
ARG UV_IMAGE=ghcr.io/astral-sh/uv:0.13.15
ARG PYTHON_IMAGE=python:3.13-slim-trixie
# The other maintained Pythons and Node LTS lines, for the servers that ask for one.
ARG NODE_22_IMAGE=node:22-trixie-slim
ARG NODE_26_IMAGE=node:26-trixie-slim
ARG PYTHON_311_IMAGE=python:3.11-slim-trixie
ARG PYTHON_312_IMAGE=python:3.12-slim-trixie
ARG PYTHON_314_IMAGE=python:3.14-slim-trixie
ARG PYTHON_315_IMAGE=python:3.15-slim-trixie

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

FROM ${NODE_22_IMAGE} AS node-22
FROM ${NODE_26_IMAGE} AS node-26
FROM ${PYTHON_311_IMAGE} AS python-3.11
FROM ${PYTHON_312_IMAGE} AS python-3.12
FROM ${PYTHON_314_IMAGE} AS python-3.14
FROM ${PYTHON_315_IMAGE} AS python-3.15

FROM ${PYTHON_IMAGE}
# The compiler and make build native addons, and Python packages that have no wheel.
ARG PACKAGES="ca-certificates g++ git make"
RUN set -eu; \
    missing=; \
    for package in $PACKAGES; do \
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
COPY --from=node /usr/local/include/node /usr/local/include/node
COPY --from=node-22 /usr/local /opt/runtimes/node-22
COPY --from=node-26 /usr/local /opt/runtimes/node-26
COPY --from=python-3.11 /usr/local /opt/runtimes/python-3.11
COPY --from=python-3.12 /usr/local /opt/runtimes/python-3.12
COPY --from=python-3.14 /usr/local /opt/runtimes/python-3.14
COPY --from=python-3.15 /usr/local /opt/runtimes/python-3.15
COPY --from=uv /uv /uvx /usr/local/bin/
COPY --from=build /mcpgate /usr/local/bin/
# The jail's container is then made from this very image, and nothing is pulled by tag.
ENV MCPGATE_IN_OWN_IMAGE=1
ENTRYPOINT ["mcpgate"]
