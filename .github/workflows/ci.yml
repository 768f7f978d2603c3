name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ~/.cargo/registry
            target/debug
            target/ci-tools
          key: ${{ github.job }}-${{ env.RUSTUP_TOOLCHAIN }}-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
          restore-keys: ${{ github.job }}-${{ env.RUSTUP_TOOLCHAIN }}-
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - name: Allow user namespaces, for the tests that give up root
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run every check, as root for eBPF and the private Docker engine
        run: sudo env "PATH=$PATH" "CARGO_HOME=$HOME/.cargo" "RUSTUP_HOME=$HOME/.rustup" "RUSTUP_TOOLCHAIN=$RUSTUP_TOOLCHAIN" .ci/run
      - name: Let the cache read what root built
        run: sudo chown -R "$USER" target/debug target/ci-tools "$HOME/.cargo"

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ~/.cargo/registry
            target/debug
            target/ci-tools
          key: ${{ github.job }}-${{ env.RUSTUP_TOOLCHAIN }}-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
          restore-keys: ${{ github.job }}-${{ env.RUSTUP_TOOLCHAIN }}-
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build each crate from its package, which must hold the files that it embeds
        run: cargo package --workspace --locked

  binaries:
    # A release builds its own, which know the release's image and action.
    if: github.event_name != 'workflow_dispatch'
    uses: ./.github/workflows/binaries.yml
