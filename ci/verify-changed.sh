#!/usr/bin/env bash
# Runs the pipeline on every scenario that has changed since BASE, and verifies it. Then verifies a fixed sample of all trials.
# BASE is where this branch left origin/main, or on main itself the commit before.
set -euo pipefail
cd "$(dirname "$0")/.."

base=${BASE:-$(git merge-base HEAD origin/main 2>/dev/null || git rev-parse HEAD)}
if [ "$base" = "$(git rev-parse HEAD)" ]; then
	base=HEAD~1
fi

# A scenario is scenarios/FAMILY/NAME.yaml, or the folder scenarios/NAME.
changed=()
for path in $(git diff --name-only --diff-filter=d "$base" -- scenarios); do
	folder=$(echo "$path" | cut -d / -f 2)
	if [ -e "scenarios/$folder/scenario.go" ]; then
		changed+=("$folder")
	elif [[ $path == *.yaml ]]; then
		changed+=("$(basename "$path" .yaml)")
	fi
done

out=$(mktemp -d)
trap 'rm -r "$out"' EXIT
if [ ${#changed[@]} -gt 0 ]; then
	mapfile -t changed < <(printf '%s\n' "${changed[@]}" | sort -u)
	bin/relapse run "${changed[@]}" --seed 1 --timeout 4m --out "$out/pipeline"
	# A scenario's trials take about a minute on 2 cores, so a sweeping change gets a sample of them.
	one_in=$(((${#changed[@]} + 4) / 5))
	if [ "$one_in" -gt 1 ]; then
		echo "${#changed[@]} scenarios have changed, so only one trial in $one_in is run. make test-judge runs them all."
	fi
	bin/relapse verify "${changed[@]}" --sample "$one_in" --timeout 4m --out "$out/changed"
fi
bin/relapse verify --all --sample 25 --timeout 4m --out "$out/sample"
