# Set two repository variables: RELAPSE_SOURCE, the Git URL of relapse, and RELAPSE_COMMIT, the commit to build.
name: relapse
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
    - id: cache
      uses: actions/cache@v4
      with:
        path: ~/go/bin/relapse
        key: relapse-${{ runner.os }}-${{ runner.arch }}-${{ vars.RELAPSE_COMMIT }}
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/setup-go@v5
      with: {go-version: stable, cache: false}
    - if: steps.cache.outputs.cache-hit != 'true'
      env:
        RELAPSE_SOURCE: ${{ vars.RELAPSE_SOURCE }}
        RELAPSE_COMMIT: ${{ vars.RELAPSE_COMMIT }}
      run: |
        git clone "${RELAPSE_SOURCE:?}" "$RUNNER_TEMP/source"
        git -C "$RUNNER_TEMP/source" checkout "${RELAPSE_COMMIT:?}"
        make -C "$RUNNER_TEMP/source" build
        install -D "$RUNNER_TEMP/source/bin/relapse" ~/go/bin/relapse
    # Ubuntu forbids the namespaces that isolation needs, until it is told otherwise.
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - run: PATH="$HOME/go/bin:$PATH" relapse gate --out "$RUNNER_TEMP/relapse-out"
      working-directory: [[quote .Directory]]
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: relapse-report
        path: ${{ runner.temp }}/relapse-out
