#!/bin/sh
# Runs the gate as an Indexed Job in a new namespace of kubectl's current cluster, and exits as relapse compare does.
# FOLDER holds relapse.yaml, baseline.json and the remediation, with no subfolders. The reports stay on the claim.
set -eu

usage="usage: gate.sh NAMESPACE IMAGE FOLDER [SHARDS]"
namespace=${1:?$usage} image=${2:?$usage} folder=${3:?$usage} shards=${4:-3}

k() { kubectl --namespace "$namespace" "$@"; }

# finish NAME creates the Job of that file, and prints its logs once it has ended either way.
finish() {
	sed -e "s|@IMAGE@|$image|" -e "s|@SHARDS@|$shards|" "$(dirname "$0")/$1.yaml" | k create --filename -
	# kubectl wait cannot wait for either of two conditions. The Job's own deadline bounds this.
	while conditions=$(k get "job/$1" -o 'jsonpath={.status.conditions[*].type}'); do
		case " $conditions " in *" Complete "* | *" Failed "*) break ;; *) sleep 2 ;; esac
	done
	k logs --selector "job-name=$1" --tail=-1
}

kubectl create namespace "$namespace"
k create configmap gate --from-file "$folder"
finish shards
finish gather
exit "$(k get pods --selector job-name=gather -o 'jsonpath={.items[0].status.containerStatuses[0].state.terminated.exitCode}')"
