# Builds, tries and packs the binary for each system. CI runs it too, so a release holds no surprise.
name: Binaries

on:
  workflow_call:
    inputs:
      image:
        description: The default image of `--sandbox docker` and of `mcpgate init`.
        type: string
        default: ""
      action:
        description: The action that `mcpgate init` writes.
        type: string
        default: ""

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - name: Install musl's C compiler
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --no-install-recommends musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Build
        env:
          IMAGE: ${{ inputs.image }}
          ACTION: ${{ inputs.action }}
          CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
        run: |
          if [[ $IMAGE ]]; then export MCPGATE_IMAGE=$IMAGE MCPGATE_ACTION=$ACTION; fi
          tags=()
          # The binary is static, so one wheel serves both C libraries.
          if [[ $TARGET == *-linux-* ]]; then tags=(--compatibility manylinux2014 musllinux_1_2); fi
          pipx run maturin==1.17.3 build --release --target "$TARGET" --out dist "${tags[@]}"
      - name: Scan the examples' source
        run: |
          mcpgate=target/$TARGET/release/mcpgate
          "$mcpgate" scan --static-only examples/typescript/fixed
          "$mcpgate" scan --static-only examples/typescript/flawed --output json=flawed.json || test $? = 1
          grep -qF '"root": "examples/typescript/flawed/"' flawed.json
          grep -qF '"path": "src/server.ts"' flawed.json
          echo '// An edit that adds no flaw.' >>examples/typescript/flawed/src/server.ts
          "$mcpgate" scan --static-only examples/typescript/flawed --base HEAD --output json=change.json
          grep -qF '"status": "existing"' change.json
      - name: Pack
        run: |
          .github/release.sh pack "$TARGET" "target/$TARGET/release" dist
          .github/release.sh npm "$TARGET" "target/$TARGET/release" dist
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: binary-${{ matrix.target }}
          path: dist
          if-no-files-found: error
          retention-days: 7
