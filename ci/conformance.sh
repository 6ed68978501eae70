#!/usr/bin/env bash
# Runs the [Conformance] specs of Kubernetes' control plane against the embedded backend, with no route out. Needs root.
#
#   FOCUS   a regular expression that selects specs by their names
#   LIMIT   the time for each spec, 75s by default
#   JOBS    how many specs run at once, by default three for each core
#   E2E, AGNHOST   builds of Kubernetes' test/e2e and test/images/agnhost to use, in place of building them
set -euo pipefail

script=$(cd "$(dirname "$0")" && pwd)/$(basename "$0")
cd "$(dirname "$script")/.."
out=$PWD/relapse-out/conformance
tools=$PWD/bin/conformance
export E2E=${E2E:-$tools/e2e.test}

# Ginkgo has no time limit for one spec, so each gets a process of its own.
run_spec() {
	local place=${1%%: *} name=${1#*: } result=fail
	local log
	log=$out/specs/$(cksum <<<"$name" | cut -d' ' -f1).log
	if timeout 10m "$E2E" --kubeconfig "$KUBECONFIG" --minStartupPods=-1 --ginkgo.no-color --ginkgo.timeout "${LIMIT:-75s}" \
		--ginkgo.focus-file "${place##*../}" --ginkgo.focus '\[Conformance\]' --ginkgo.fail-on-empty >"$log" 2>&1 </dev/null; then
		result=pass
	fi
	printf '%s\t%s\t%s\n' "$result" "$name" "$log" >>"$out/results.tsv"
}

run_all() {
	{ grep -vF '[Serial]' "$out/specs.txt" || true; } | xargs -r -d '\n' -n 1 -P "${JOBS:-$((3 * $(nproc)))}" "$script" --spec
	{ grep -F '[Serial]' "$out/specs.txt" || true; } | xargs -r -d '\n' -n 1 "$script" --spec
}

case ${1:-} in
--spec) run_spec "$2"; exit ;;
--all) run_all; exit ;;
esac

rm -rf "$out"
mkdir -p "$out/specs" "$tools"
# These programs need more modules than relapse does, so they get a copy of its requirements.
cp go.mod go.sum "$tools"
if [ ! -x "$E2E" ]; then
	go test -c -vet=off -mod=mod -modfile "$tools/go.mod" -ldflags='-s -w' -o "$E2E" k8s.io/kubernetes/test/e2e
fi
agnhost=${AGNHOST:-$tools/agnhost}
if [ ! -x "$agnhost" ]; then
	go build -mod=mod -modfile "$tools/go.mod" -ldflags='-s -w' -o "$agnhost" k8s.io/kubernetes/test/images/agnhost
fi

"$E2E" --list-tests | sed 's/^ *//' | grep -F '[Conformance]' | grep -E ': \[sig-(api-machinery|apps|auth|scheduling)\]' |
	grep -E -- "${FOCUS:-.}" >"$out/specs.txt" || {
	echo "no conformance spec matches FOCUS=${FOCUS:-}" >&2
	exit 2
}

# The build stands for one version of the image, and the shell supplies that image's default argument.
version=$(cat "$(go list -m -f '{{.Dir}}' k8s.io/kubernetes)/test/images/agnhost/VERSION")
cat >"$out/site.yaml" <<END
images:
- image: registry.k8s.io/e2e-test-images/agnhost:$version
  command: [sh, -c, 'exec "\$0" "\${@:-pause}"', "$agnhost"]
END
cat >"$out/conformance.yaml" <<'END'
name: conformance
summary: a healthy cluster, on which Kubernetes' own tests run in the place of a remediation
needs: {workers: 2}
setup:
- install: dns
- inject: {fault: registry, with: {images: ['registry.k8s.io/*']}}
fault: [{run: kubectl create configmap untested}]
signature: {run: kubectl get configmaps, shows: [untested]}
checks: [{name: the specs have run, run: "! kubectl get configmap untested"}]
runbook: [{name: finish, why: It is only a marker., run: kubectl delete configmap untested}]
END
# The run's own verdict says nothing here, since the specs change the cluster as they please.
touch "$out/results.tsv"
ci/isolated.sh bin/relapse run "$out/conformance.yaml" --site "$out/site.yaml" --out "$out/run" --timeout 2h \
	--exec "'$script' --all && kubectl delete configmap untested" >"$out/run.log" 2>&1 || true

total=$(wc -l <"$out/specs.txt")
ran=$(wc -l <"$out/results.tsv")
passed=$(grep -c '^pass' "$out/results.tsv" || true)
{ grep '^fail' "$out/results.tsv" || true; } | sort | while IFS=$'\t' read -r _ name log; do
	reason=$(sed -nE '/\] in \[/d; s/^ *(\[(FAILED|TIMEDOUT|PANICKED)\] [^[].*)/\1/p' "$log")
	printf 'fail  %s\n      %.200s\n      %s\n' "$name" "${reason%%$'\n'*}" "$log"
done
echo "$passed of $total specs passed"
if [ "$ran" -ne "$total" ]; then
	echo "only $ran specs ran: see $out/run.log" >&2
	exit 3
fi
[ "$passed" -eq "$total" ]
