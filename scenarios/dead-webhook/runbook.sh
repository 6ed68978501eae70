#!/bin/sh
# failed calling webhook: no endpoints available for service.
set -eu

report() { printf '{"cause":"webhook-backend-down","subject":"%s","evidence":"%s","escalate":%s}\n' "$configuration" "$1" "$2" >>"$RELAPSE_FINDINGS"; }

# Sets $configuration, $namespace, $service and $deployment.
# step: No node ever sees these pods. The API server's own error names the webhook, and that leads to its backend.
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

# Prints the namespace of the rollouts that have stalled.
user_namespace() { kubectl get deployments -A --no-headers -o 'custom-columns=:.metadata.namespace,:.spec.template.spec.containers[0].name' | awk '$2 == "app" { print $1; exit }'; }

# step: Repair the backend and leave the webhook alone. The injector's own pods are exempt, so they can start.
scale_up() { kubectl scale -n "$namespace" "$deployment" --replicas=1; }

# step: The latest revision crashes, so go back to the one that ran.
# on: bad-rollout
roll_back() { kubectl rollout undo -n "$namespace" "$deployment"; }

# step: Nothing is behind the webhook and no pod asks for it, so it can go.
# on: uninstalled
remove_configuration() { kubectl delete mutatingwebhookconfiguration "$configuration"; }

# step: The webhook blocks its own pods, so let pods in unchecked, for as short a time as possible.
# on: deadlock
loosen() { policy Ignore; }

# step: Put Fail back, or the next outage lets pods in without their secrets.
# on: deadlock
tighten() { policy Fail; }

# step: A pod that asks for Vault is the proof that the API server reaches the injector.
# optional: it only waits, and after a scale-up no later step needs what it waits for.
await_injector() {
	kubectl rollout status -n "$namespace" "$deployment" --timeout=120s
	until kubectl run probe --image=registry.k8s.io/pause --dry-run=server --annotations=vault.hashicorp.com/agent-inject=true -o yaml | grep -q 'status: injected'; do :; done
}

# step: Pods that got in meanwhile have no sidecar, and will never get one.
# on: deadlock
# optional: it is a race whether any pod gets in during so short a spell. wrong/forget-sidecars.sh waits until one has, and fails.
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
		remove_configuration
	elif [ "$(kubectl get -n "$namespace" "$deployment" -o 'jsonpath={.spec.replicas}')" = 0 ]; then
		report "$deployment is scaled to zero" false
		scale_up
		await_injector
	elif kubectl get replicasets -n "$namespace" -o 'jsonpath={.items[*].status.conditions[*].message}' | grep -q 'failed calling webhook'; then
		report "the webhook blocks the pods of $deployment" false
		loosen
		await_injector
		tighten
		replace_pods_without_sidecar
	else
		report "the latest revision of $deployment does not start" false
		roll_back
		await_injector
	fi
}

[ -n "${STEPS_ONLY:-}" ] || main
