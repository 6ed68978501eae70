# Gates the built-in pipeline, as ci/github/workflow.yml does a team's remediation.
name: pipeline
on:
  pull_request:
  # A pull request can use the default branch's cache, and not that of another pull request.
  push: {branches: [main]}
permissions:
  contents: read
jobs:
  # The shards then find the binary in the cache.
  build:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
    - uses: ./ci/github
      with: {gate: "false"}
  shard:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        index: [1, 2, 3]
    steps:
    - uses: actions/checkout@v4
    - uses: ./ci/github
      with:
        shard: ${{ matrix.index }}/${{ strategy.job-total }}
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: shard-${{ matrix.index }}
        path: relapse-out
  # Make this the required check: it also fails if a shard is missing.
  gate:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
    - uses: ./ci/github
      with: {gate: "false"}
    - uses: actions/download-artifact@v4
      with: {pattern: shard-*, path: shards}
    - run: relapse merge shards/* && relapse compare ci/baseline.json relapse-out
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with: {name: report, path: relapse-out}
  judge:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      matrix:
        index: [1, 2, 3]
    steps:
    - uses: actions/checkout@v4
    - uses: ./ci/github
      with: {gate: "false"}
    - run: relapse verify --all --shard ${{ matrix.index }}/3 && relapse verify --all --mutate --shard ${{ matrix.index }}/3
    - run: relapse verify --all --harm --shard ${{ matrix.index }}/3
  long:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-go@v5
      with: {go-version-file: go.mod}
    # The specs of full and read-only folders mount them in a user namespace.
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - run: make test-long
