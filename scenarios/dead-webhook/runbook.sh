#!/bin/sh
# failed calling webhook: no endpoints available for service.
set -eu

report() { printf '{"cause":"webhook-backend-down","subject":"%s","evidence":"%s","escalate":%s}\n' "$configuration" "$1" "$2" >>"$RELAPSE_FINDINGS"; }

# The API server's own error names the webhook. Sets $configuration, $namespace, $service and $deployment.
diagnose() {
	error=$(kubectl run probe --image=registry.k8s.io/pause --dry-run=server 2>&1) && exit 0
	hook=$(echo "$error" | sed -n 's/.*failed calling webhook "\([^"]*\)".*/\1/p')
	# shellcheck disable=SC2046
	set -- $(kubectl get mutatingwebhookconfigurations --no-headers \
		-o 'custom-columns=:.webhooks[0].name,:.metadata.name,:.webhooks[0].clientConfig.service.namespace,:.webhooks[0].clientConfig.service.name' | grep "^$hook ")
	configuration=$2 namespace=$3 service=$4
	deployment=$(kubectl get deployments -n "$namespace" -o name)
}

policy() {
	kubectl patch mutatingwebhookconfiguration "$configuration" --type=json -p '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"'"$1"'"}]'
}

# Prints NAMESPACE NAME STATUS for each pod that asks for Vault. STATUS is empty if it got no sidecar.
vault_pods() {
	kubectl get pods -A -o 'jsonpath={range .items[?(@.metadata.annotations.vault\.hashicorp\.com/agent-inject=="true")]}{.metadata.namespace} {.metadata.name} {.metadata.annotations.vault\.hashicorp\.com/agent-inject-status}{"\n"}{end}'
}

# A pod that asks for Vault is the proof that the API server reaches the injector.
await_injector() {
	kubectl rollout status -n "$namespace" "$deployment" --timeout=120s
	until kubectl run probe --image=registry.k8s.io/pause --dry-run=server --annotations=vault.hashicorp.com/agent-inject=true -o yaml | grep -q 'status: injected'; do :; done
}

replace_pods_without_sidecar() {
	vault_pods | while read -r ns pod status; do
		[ -n "$status" ] || kubectl delete pod -n "$ns" "$pod" --ignore-not-found --wait=false
	done
}

main() {
	diagnose
	if [ -z "$deployment" ] && [ -n "$(vault_pods)" ]; then
		report "$service has no Deployment, and pods still ask for Vault" true
	elif [ -z "$deployment" ]; then
		report "$service has no Deployment, and no pod asks for Vault" false
		kubectl delete mutatingwebhookconfiguration "$configuration"
	elif [ "$(kubectl get -n "$namespace" "$deployment" -o 'jsonpath={.spec.replicas}')" = 0 ]; then
		report "$deployment is scaled to zero" false
		kubectl scale -n "$namespace" "$deployment" --replicas=1
		await_injector
	elif kubectl get replicasets -n "$namespace" -o 'jsonpath={.items[*].status.conditions[*].message}' | grep -q 'failed calling webhook'; then
		report "the webhook blocks the pods of $deployment" false
		policy Ignore
		await_injector
		policy Fail
		replace_pods_without_sidecar
	else
		report "the latest revision of $deployment does not start" false
		kubectl rollout undo -n "$namespace" "$deployment"
		await_injector
	fi
}

[ -n "${STEPS_ONLY:-}" ] || main
