#!/bin/sh
# ClusterOperator kube-apiserver goes Degraded because a webhook cannot be looked up.
set -eu

report() { printf '{"cause":"%s","subject":"%s","evidence":"%s","escalate":false}\n' "$1" "$2" "$3" >>"$RELAPSE_FINDINGS"; }

# Sets $configuration, $namespace, $source and $manifests.
# step: The blip may be over, but its event names the webhook. Then read the manifests that the installer applies.
diagnose() {
	message=$(kubectl get events -A --field-selector reason=OperatorStatusChanged --sort-by .lastTimestamp \
		--no-headers -o custom-columns=:.message | grep ConfigurationDegraded | tail -n 1)
	configuration=$(echo "$message" | sed 's/.*ConfigurationDegraded: \([^:]*\):.*/\1/')
	namespace=$(kubectl get validatingwebhookconfiguration "$configuration" -o 'jsonpath={.webhooks[0].clientConfig.service.namespace}')
	source=$(kubectl get configmaps -n "$namespace" -o 'jsonpath={.items[?(@.data.manifests\.yaml)].metadata.name}')
	manifests=$(kubectl get configmap -n "$namespace" "$source" -o 'jsonpath={.data.manifests\.yaml}')
	backend=$(echo "$manifests" | sed -n 's/^  selector: {app: \(.*\)}$/\1/p')
}

# Reads the manifests from standard input.
# step: The installer would undo a change to the live objects, so it goes into the manifests.
publish() {
	kubectl create configmap -n "$namespace" "$source" --from-file=manifests.yaml=/dev/stdin --dry-run=client -o yaml | kubectl replace -f -
}

# step: A Service with a cluster IP keeps its name while it has no ready pod.
# optional: with two replicas and a budget, the headless Service never loses its last pod.
cluster_ip() { sed '/clusterIP: None/d'; }

# step: A second replica serves while the first is evicted.
two_replicas() { sed 's/replicas: 1$/replicas: 2/'; }

# step: A disruption budget keeps a drain from taking both.
# optional: it is a race whether both replicas land on one node, which is when the budget matters.
budget() {
	cat
	cat <<-YAML
		---
		apiVersion: policy/v1
		kind: PodDisruptionBudget
		metadata: {name: $backend, namespace: $namespace}
		spec: {minAvailable: 1, selector: {matchLabels: {app: $backend}}}
	YAML
}

# step: Register the webhook after its Service exists.
# on: before-service
first_document_last() { awk 'moved { print; next } /^---$/ { moved = 1; next } { first = first "\n" $0 } END { print "---" first }'; }

# step: The webhook is sound. It is the cluster's DNS that has no pod.
# on: dns-down
start_dns() { kubectl scale deployment -n kube-system kube-dns --replicas=1; }

edit() { manifests=$(echo "$manifests" | "$1"); }

main() {
	diagnose
	if [ "$(kubectl get deployment -n kube-system kube-dns -o 'jsonpath={.spec.replicas}')" = 0 ]; then
		report cluster-dns-down kube-system/kube-dns "no name resolves: it is scaled to zero"
		start_dns
	elif echo "$message" | grep -q 'unable to find service'; then
		report webhook-before-service "$configuration" "it comes before its Service in $source"
		edit first_document_last
		echo "$manifests" | publish
	else
		report webhook-backend-fragile "$configuration" "one replica behind a headless Service"
		edit two_replicas
		edit budget
		edit cluster_ip
		echo "$manifests" | publish
	fi
}

[ -n "${STEPS_ONLY:-}" ] || main
