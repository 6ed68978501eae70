#!/usr/bin/env bash
# Fails if a program that was written against the released commit would no longer compile.
# Usage: ci/apidiff.sh APIDIFF
set -euo pipefail
cd "$(dirname "$0")/.."

released=cea1489
apidiff=$1
module=github.com/relapse-harness/relapse
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

mkdir "$work/old"
git archive "$released" | tar -x -C "$work/old"
# With today's requirements, the released source needs nothing that is not already compiled.
cp go.mod go.sum "$work/old"
# No program can name an internal package, so one that has only moved is put in its present place.
for moved in judge/report protocol/record protocol/wire; do
	mkdir -p "$work/old/internal/${moved%/*}"
	mv "$work/old/internal/${moved#*/}" "$work/old/internal/$moved"
	find "$work/old" -name '*.go' -exec sed -i "s|/internal/${moved#*/}\"|/internal/$moved\"|" {} +
done

broken=
for package in $(cd "$work/old" && go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... | grep -v /internal); do
	(cd "$work/old" && "$apidiff" -w "$work/api" "$package")
	broken+=$("$apidiff" -incompatible "$work/api" "$package")
done

# apidiff does not look inside a type of another package, and Record and Result are aliases of internal ones.
(cd "$work/old" && cp "$OLDPWD/ci/aliases/main.go" fields.go && go run fields.go) >"$work/fields"
broken+=$(go run ./ci/aliases | LC_ALL=C comm -13 - "$work/fields" | sed "s|^|$module/harness: changed or removed: |")

if [ -n "$broken" ]; then
	echo "$broken"
	exit 1
fi
echo "the exported API is compatible with $released"
