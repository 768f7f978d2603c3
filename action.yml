name: mcpgate
description: Audit the MCP servers that a change touches, and fail on new, well-founded findings
branding:
  icon: shield
  color: blue

inputs:
  path:
    description: The folder whose servers are audited, from the workspace.
    default: .
  command:
    description: The command that starts the server. Detected when empty.
  threshold:
    description: >-
      The risk that fails the step: low, medium, high, critical, a score or never. When empty, the
      base's mcpgate.toml decides, and failing that it is high.
  base:
    description: >-
      Judge only what is new since this revision. When empty, a pull request or merge group is
      compared with its base, and other events audit the whole tree. `none` always does that.
  install:
    description: >-
      Whether to install the declared dependencies and build, in a copy: true, false or auto. With
      auto, a server that does not start that way is tried as the checkout has it.
    default: auto
  comment:
    description: Whether to keep one comment on the pull request.
    default: "true"
  upload-sarif:
    description: Whether to upload the findings to code scanning.
    default: "true"
  suggest-fixes:
    description: Whether to try patches for proven flaws in a copy, and show those that work.
    default: "true"
  token:
    description: The token for the comment and the upload. The server never sees it.
    default: ${{ github.token }}
  shard:
    description: Audit only one part of the servers, written as I/N.
  reports:
    description: A folder of JSON reports from shards. They are merged, and nothing is audited.
  env:
    description: Variables for the server, one NAME=VALUE on a line. Use made-up values.
  image:
    description: An image with the server's own runtime, in place of the action's.
  config:
    description: The config file, in place of each server's mcpgate.toml.
  rules:
    description: Folders of extra rule files, one on a line.
  static-only:
    description: Whether to run none of the server's code.
    default: "false"
  runner-temp:
    description: Leave this as it is. It tells the container where later steps see its reports.
    # Without a prefix, the runner would rewrite the path to the container's own.
    default: host:${{ runner.temp }}

outputs:
  verdict:
    description: pass, fail or incomplete; error when nothing could be audited.
  score:
    description: The risk of what is new, from 0 to 100.
  sarif:
    description: The path of the SARIF report on the runner.
  json:
    description: The path of the JSON report on the runner.

runs:
  using: docker
  image: Dockerfile
  args:
    - action
