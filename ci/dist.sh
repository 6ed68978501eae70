#!/usr/bin/env bash
# Packs a built relapse for one system, with the licences of all that is linked into it. make dist runs this.
set -euo pipefail

version=$1 out=$2
shift 2
name=relapse-$version-$(go env GOOS)-$(go env GOARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# keep NAME FOLDER copies a work's licence and notice files, and fails if it has none.
keep() {
	local to=$work/$name/licenses/$1
	mkdir -p "$to"
	find "$2" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \) ! -name '*.go' \
		-exec install -m 644 {} "$to" \;
	[ -n "$(ls "$to")" ] || { echo "dist.sh: $1 has no licence file" >&2 && return 1; }
}

keep go "$(go env GOROOT)"
keep uplot internal/judge/report/page/uplot
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/relapse | sort -u |
	while read -r module folder; do keep "$module" "$folder"; done
cp -R "$@" LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs schemas deploy examples "$work/$name"
rm "$work/$name"/schemas/*.go
mkdir "$work/$name/ci"
cp -R ci/github ci/gitlab.yml ci/kubernetes "$work/$name/ci"

mkdir -p "$out"
tar -C "$work" -czf "$out/$name.tar.gz" "$name"
cd "$out"
$(command -v sha256sum || echo shasum -a 256) relapse-"$version"-*.tar.gz | tee SHA256SUMS
