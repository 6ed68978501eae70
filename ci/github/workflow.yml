# A template for .github/workflows/ of a repository that has relapse as a submodule in third_party/relapse.
name: remediation
on:
  pull_request:
  # A pull request can use the default branch's cache, and not that of another pull request.
  push: {branches: [main, master]}
permissions:
  contents: read
jobs:
  # The shards then find the binary in the cache.
  build:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
      with: {submodules: true}
    - uses: ./third_party/relapse/ci/github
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
      with: {submodules: true}
    - uses: ./third_party/relapse/ci/github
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
    # GitHub counts a required check that was skipped as passed, so this one runs even after a cancellation.
    if: always()
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
      with: {submodules: true}
    - uses: ./third_party/relapse/ci/github
      with: {gate: "false"}
    - uses: actions/download-artifact@v4
      with: {pattern: shard-*, path: shards}
    - run: relapse merge shards/* && relapse compare baseline.json relapse-out
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with: {name: report, path: relapse-out}
