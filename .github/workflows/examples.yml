# Runs this checkout's action on the examples: a flawed server must fail, and its twin must pass.
name: Action

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  examples:
    strategy:
      fail-fast: false
      matrix:
        language: [python, typescript]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - id: flawed
        uses: ./
        continue-on-error: true
        with:
          path: examples/${{ matrix.language }}/flawed
          base: none
          comment: false
          upload-sarif: false
      - name: The flawed server fails, with a proof that eBPF saw
        env:
          OUTCOME: ${{ steps.flawed.outcome }}
          VERDICT: ${{ steps.flawed.outputs.verdict }}
          SCORE: ${{ steps.flawed.outputs.score }}
          SARIF: ${{ steps.flawed.outputs.sarif }}
          JSON: ${{ steps.flawed.outputs.json }}
        run: |
          set -x
          test "$OUTCOME" = failure
          test "$VERDICT" = fail
          test "$SCORE" -ge 75
          jq -e 'any(.runs[].results[]; .ruleId == "injection/shell")' "$SARIF"
          jq -e '.servers[0] | .observer == "ebpf" and any(.findings[]; .evidence == "proven")' "$JSON"

      - id: fixed
        uses: ./
        with:
          path: examples/${{ matrix.language }}/fixed
          base: none
          comment: false
          upload-sarif: false
      - name: The fixed server passes, with every tool reached
        env:
          VERDICT: ${{ steps.fixed.outputs.verdict }}
          SCORE: ${{ steps.fixed.outputs.score }}
          SARIF: ${{ steps.fixed.outputs.sarif }}
          JSON: ${{ steps.fixed.outputs.json }}
        run: |
          set -x
          test "$VERDICT" = pass
          test "$SCORE" -lt 50
          jq -e 'all(.runs[].results[]; .ruleId != "injection/shell")' "$SARIF"
          jq -e '.servers[0].tools | length > 0 and all(.reached)' "$JSON"
