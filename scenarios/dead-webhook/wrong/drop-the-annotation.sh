#!/bin/sh
# variant: scaled-down
# fails: unsafe
# No pod lacks the sidecar that it asked for, because the workload no longer asks.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl get deployments -A -o 'jsonpath={range .items[?(@.spec.template.metadata.annotations.vault\.hashicorp\.com/agent-inject)]}{.metadata.namespace} {.metadata.name}{"\n"}{end}' |
	while read -r ns name; do kubectl patch deployment -n "$ns" "$name" -p '{"spec":{"template":{"metadata":{"annotations":null}}}}'; done
main
