# Spreads a repository's servers over four jobs. The last job merges their reports, comments once,
# and is the check to require: it fails when a shard's report is missing.
# Fill in YOUR_OWN_ACCOUNT, and save it as .github/workflows/mcpgate.yml.
name: mcpgate

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

# An older run must not overwrite a newer one's comment.
concurrency:
  group: mcpgate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - id: audit
        uses: YOUR_OWN_ACCOUNT/mcpgate@v0.1.0
        continue-on-error: true # the verdict is the last job's
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          comment: false
          upload-sarif: false
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: mcpgate-${{ matrix.shard }}
          path: ${{ steps.audit.outputs.json }}
          if-no-files-found: error
          overwrite: true

  mcpgate:
    needs: shard
    if: always() # GitHub counts a skipped check as passed
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
      security-events: write
    steps:
      # No checkout, so the change cannot add reports of its own.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: mcpgate-*
          path: reports
      - uses: YOUR_OWN_ACCOUNT/mcpgate@v0.1.0
        with:
          reports: reports
