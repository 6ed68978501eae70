#!/usr/bin/env bash
# Runs the pipeline on every scenario that has changed since BASE, and verifies it. Then verifies a fixed sample of all trials.
# BASE is where this branch left origin/main, or on main itself the commit before.
# TRIALS is about how many trials the changed scenarios get together. If they have more, a sample is run.
set -euo pipefail
cd "$(dirname "$0")/.."

most=${TRIALS:-25}
base=${BASE:-$(git merge-base HEAD origin/main 2>/dev/null || git rev-parse HEAD)}
if [ "$base" = "$(git rev-parse HEAD)" ]; then
	base=HEAD~1
fi

# A scenario is scenarios/FAMILY/NAME.yaml, or the folder scenarios/NAME. Its trials are its fixes, its runbook and no treatment.
declare -A fixes=()
for path in $(git diff --name-only --diff-filter=d "$base" -- scenarios); do
	folder=$(echo "$path" | cut -d / -f 2)
	if [ -e "scenarios/$folder/scenario.go" ]; then
		fixes[$folder]=$(find "scenarios/$folder" -mindepth 2 -name '*.sh' | wc -l)
	elif [[ $path == *.yaml ]]; then
		fixes[$(basename "$path" .yaml)]=$(grep -c 'ends:' "$path")
	fi
done

out=$(mktemp -d)
trap 'rm -r "$out"' EXIT
if [ ${#fixes[@]} -gt 0 ]; then
	bin/relapse run "${!fixes[@]}" --seed 1 --timeout 4m --out "$out/pipeline"
	trials=0
	for count in "${fixes[@]}"; do
		trials=$((trials + count + 2))
	done
	one_in=$(((trials + most - 1) / most))
	if [ "$one_in" -gt 1 ]; then
		echo "The changed scenarios have about $trials trials, so only one in $one_in is run. make test-judge runs them all."
	fi
	bin/relapse verify "${!fixes[@]}" --sample "$one_in" --timeout 4m --out "$out/changed"
fi
bin/relapse verify --all --sample 40 --timeout 4m --out "$out/sample"

# The trials above have each scenario's default distribution. These are of the scenarios whose hosts differ, under each of the two.
for distribution in kubeadm tkgi; do
	echo "distribution: $distribution" >"$out/site.yaml"
	bin/relapse verify dead-webhook webhook-starves-leases --tag etcd --tag control-plane \
		--site "$out/site.yaml" --sample 16 --timeout 4m --out "$out/$distribution"
done
