# mcpgate for GitLab CI: audits what a merge request changes, and the default branch in full.
# The runner must be privileged. See docs/gitlab.md in mcpgate's repository.
spec:
  inputs:
    image:
      description: mcpgate's image, best named by its digest.
    path:
      description: The folder that holds the server, or several of them.
      default: .
    command:
      description: The command that starts the server. Empty means detected, or from mcpgate.toml.
      default: ""
    threshold:
      description: low, medium, high, critical, a score or never. Empty means from mcpgate.toml.
      default: ""
    install:
      description: Whether to install the server's dependencies and build it, in a copy.
      options: ["true", "false"]
      default: "true"
    stage:
      description: The stage of both jobs.
      default: test
---
.mcpgate:
  stage: $[[ inputs.stage ]]
  image:
    name: $[[ inputs.image ]]
    entrypoint: [""]
  # A default `before_script` would run the change's code outside the jail.
  inherit:
    default: [interruptible, retry, tags, timeout]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

# Succeeds whatever it finds, because GitLab reads security reports only from a job that succeeds.
mcpgate-report:
  extends: .mcpgate
  needs: []
  variables:
    # The container is this job's alone, so mcpgate may divide its cgroups to limit each jail.
    MCPGATE_CLAIM_CGROUPS: "true"
    # Never expanded, so that no variable of the job can reach the server's command line.
    MCPGATE_PATH: { value: "$[[ inputs.path ]]", expand: false }
    MCPGATE_COMMAND: { value: "$[[ inputs.command ]]", expand: false }
    MCPGATE_THRESHOLD: { value: "$[[ inputs.threshold ]]", expand: false }
    MCPGATE_INSTALL: { value: "$[[ inputs.install ]]", expand: false }
  script:
    - |
      # The change may have brought reports of its own.
      rm -rf mcpgate-reports
      shard=${CI_NODE_INDEX:-1}
      set -- --sandbox native \
        --output "json=mcpgate-reports/report-$shard.json" \
        --output "gitlab-sast=mcpgate-reports/sast-$shard.json" \
        --output "gitlab-quality=mcpgate-reports/quality-$shard.json"
      if [ "${CI_NODE_TOTAL:-1}" != 1 ]; then set -- "$@" --shard "$shard/$CI_NODE_TOTAL"; fi
      if [ -n "$MCPGATE_THRESHOLD" ]; then set -- "$@" --fail-on "$MCPGATE_THRESHOLD"; fi
      if [ "$MCPGATE_INSTALL" = true ]; then set -- "$@" --install; fi
    - |
      git() { command git -c safe.directory="$PWD" "$@"; }
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-}
      began=${CI_MERGE_REQUEST_DIFF_BASE_SHA:-}
      if [ -z "$base" ] && [ -n "$began" ] && [ "$CI_MERGE_REQUEST_PROJECT_ID" = "$CI_PROJECT_ID" ]; then
        # The config comes from the target's newest commit, or an old branch could choose a looser
        # one. Code is compared with where the branch began, so both histories must reach that.
        base=refs/remotes/origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME
        for depth in 50 1000 2147483647; do
          git fetch --quiet --no-tags --depth="$depth" origin "$CI_COMMIT_SHA" \
            "+refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME:$base"
          if [ "$(git merge-base "$base" HEAD)" = "$began" ]; then break; fi
        done
      elif [ -n "$base$began" ]; then
        # A merged result names its target's commit. A fork has only the one where the branch began.
        base=${base:-$began}
        git cat-file -e "$base^{commit}" 2>/dev/null || git fetch --quiet --no-tags --depth=1 origin "$base"
      fi
      if [ -n "$base" ]; then set -- "$@" --base "$base"; fi
    - |
      # xargs splits the command at spaces and quotes, and expands nothing.
      words=$(printf %s "$MCPGATE_COMMAND" | xargs -r printf '%s\n')
      set -- "$@" "$MCPGATE_PATH" --
      if [ -n "$words" ]; then
        printf '%s\n' "$words" >/tmp/mcpgate-words
        while IFS= read -r word; do set -- "$@" "$word"; done </tmp/mcpgate-words
      fi
    - |
      # 1 and 3 are verdicts, and are left to the gate.
      status=0
      mcpgate scan "$@" || status=$?
      case $status in 0 | 1 | 3) ;; *) exit "$status" ;; esac
      test -s "mcpgate-reports/report-$shard.json"
  artifacts:
    paths: [mcpgate-reports/]
    reports:
      sast: mcpgate-reports/sast-*.json
      codequality: mcpgate-reports/quality-*.json

# The gate. It sees nothing of the change but the reports, and fails when one is missing.
mcpgate:
  extends: .mcpgate
  needs: [mcpgate-report]
  when: always
  variables:
    GIT_STRATEGY: empty
  script:
    - mcpgate report mcpgate-reports/report-*.json
