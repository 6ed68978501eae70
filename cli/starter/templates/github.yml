# Set the secret RELAPSE_SOURCE to the Git URL of relapse, and the variable RELAPSE_COMMIT to the commit to build.
# The URL can hold a token, and GitHub prints variables in the log.
name: relapse
on:
  pull_request:
  # A pull request can use the default branch's cache, and not that of another pull request.
  push: {branches: [main, master]}
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ~/go/bin/relapse
        key: relapse-${{ runner.os }}-${{ runner.arch }}-${{ vars.RELAPSE_COMMIT }}
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/setup-go@v5
      with: {go-version: stable, cache: false}
    - if: steps.cache.outputs.cache-hit != 'true'
      env:
        RELAPSE_SOURCE: ${{ secrets.RELAPSE_SOURCE }}
        RELAPSE_COMMIT: ${{ vars.RELAPSE_COMMIT }}
      shell: bash
      run: |
        : "${RELAPSE_SOURCE:?set this secret to the Git URL of relapse}"
        # GitHub masks only the whole of a secret, and Git's errors can quote a part of the URL.
        git clone "$RELAPSE_SOURCE" "$RUNNER_TEMP/source" 2>&1 | sed -E 's#://[^/]*@#://#g'
        git -C "$RUNNER_TEMP/source" checkout "${RELAPSE_COMMIT:?}"
        make -C "$RUNNER_TEMP/source" build
        install -D "$RUNNER_TEMP/source/bin/relapse" ~/go/bin/relapse
        # The clone holds the URL, where the remediation could read it.
        rm -rf "$RUNNER_TEMP/source"
    # The binary is saved now, so that it is kept even if the gate fails.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ~/go/bin/relapse
        key: ${{ steps.cache.outputs.cache-primary-key }}
    # Ubuntu forbids the namespaces that isolation needs, until it is told otherwise.
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - run: PATH="$HOME/go/bin:$PATH" relapse gate --out "$RUNNER_TEMP/relapse-out"
      working-directory: [[quote .Directory]]
      env:
        # With backend: kind, a missing node image is pulled without a question.
        RELAPSE_PULL: "1"
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: relapse-report
        path: ${{ runner.temp }}/relapse-out
