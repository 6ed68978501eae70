# Publishes an archive for each system when a version is tagged.
name: release
on:
  push:
    tags: [v*]
permissions:
  contents: read
jobs:
  archive:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        os: [linux, darwin]
        arch: [amd64, arm64]
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-go@v5
      with: {go-version-file: go.mod}
    - run: make dist VERSION="$GITHUB_REF_NAME"
      env:
        GOOS: ${{ matrix.os }}
        GOARCH: ${{ matrix.arch }}
    - if: matrix.os == 'linux' && matrix.arch == 'amd64'
      run: bin/dist/relapse run cns-flood
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.os }}-${{ matrix.arch }}
        path: dist/*.tar.gz
  publish:
    needs: archive
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
    - uses: actions/download-artifact@v4
      with: {merge-multiple: true}
    - run: sha256sum -- *.tar.gz >SHA256SUMS && gh release create "$GITHUB_REF_NAME" --generate-notes -- *.tar.gz SHA256SUMS
      env:
        GH_REPO: ${{ github.repository }}
        GH_TOKEN: ${{ github.token }}
