name: relapse
description: Builds relapse, puts it on PATH, and gates a remediation against its baseline.
inputs:
  gate:
    description: Whether to run the gate. With false, relapse is only installed.
    default: "true"
  config:
    description: The file that holds the selection, the remediation, the baseline and the budgets.
    default: relapse.yaml
  shard:
    description: The part of the selection to run, as I/N.
    default: 1/1
  out:
    description: The folder for reports and logs.
    default: relapse-out
  user-namespaces:
    description: Whether to allow unprivileged user namespaces on an Ubuntu runner, which isolate in relapse.yaml and an image's command in a site file need.
    default: "false"
runs:
  using: composite
  steps:
  - id: source
    shell: bash
    run: |
      cd "$GITHUB_ACTION_PATH/../.."
      echo "root=$PWD" >>"$GITHUB_OUTPUT"
      echo "digest=$(find go.mod go.sum Makefile cmd cli batch harness internal pipeline scenarios sim -type f -print0 | sort -z | xargs -0 cat | git hash-object --stdin)" >>"$GITHUB_OUTPUT"
      echo "$PWD/bin" >>"$GITHUB_PATH"
  - id: cache
    uses: actions/cache/restore@v4
    with:
      path: ${{ steps.source.outputs.root }}/bin/relapse
      key: relapse-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}
  - if: steps.cache.outputs.cache-hit != 'true'
    uses: actions/setup-go@v5
    with:
      go-version-file: ${{ steps.source.outputs.root }}/go.mod
      cache-dependency-path: ${{ steps.source.outputs.root }}/go.sum
  - if: steps.cache.outputs.cache-hit != 'true'
    shell: bash
    working-directory: ${{ steps.source.outputs.root }}
    run: make build
  # The binary is saved now, so that it is kept even if the gate fails.
  - if: steps.cache.outputs.cache-hit != 'true'
    uses: actions/cache/save@v4
    with:
      path: ${{ steps.source.outputs.root }}/bin/relapse
      key: ${{ steps.cache.outputs.cache-primary-key }}
  # Ubuntu forbids the namespaces that isolation needs, until it is told otherwise.
  - if: inputs.user-namespaces == 'true'
    shell: bash
    run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  - if: inputs.gate == 'true'
    shell: bash
    env:
      CONFIG: ${{ inputs.config }}
      SHARD: ${{ inputs.shard }}
      OUT: ${{ inputs.out }}
      # With backend: kind, a missing node image is pulled without a question.
      RELAPSE_PULL: "1"
    run: relapse gate --config "$CONFIG" --shard "$SHARD" --out "$OUT"
