# Spreads the servers under servers/ over four jobs. The gate merges their reports, and fails when
# one is missing. Run `mcpgate init --ci gitlab`, fill in YOUR_OWN_ACCOUNT, and add this to .gitlab-ci.yml.
include:
  - local: .gitlab/mcpgate.yml
    inputs:
      image: ghcr.io/YOUR_OWN_ACCOUNT/mcpgate:0.1.0
      path: servers

mcpgate-report:
  parallel: 4
