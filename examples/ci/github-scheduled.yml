# Audits the whole default branch each week, and lists what it finds in code scanning without
# failing. A way to try mcpgate before it gates anything. An incomplete audit still fails.
# Fill in YOUR_OWN_ACCOUNT, and save it as .github/workflows/mcpgate-weekly.yml.
name: mcpgate weekly

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  audit:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: YOUR_OWN_ACCOUNT/mcpgate@v0.1.0
        with:
          threshold: never
