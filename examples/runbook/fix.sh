#!/bin/sh
# Scales up the backend of any mutating webhook that must not fail and has no replicas.
set -eu

kubectl get mutatingwebhookconfigurations -o 'jsonpath={range .items[?(@.webhooks[0].failurePolicy=="Fail")]}{.metadata.name} {.webhooks[0].clientConfig.service.namespace}{"\n"}{end}' |
	while read -r configuration namespace; do
		stopped=$(kubectl get deployments -n "$namespace" -o 'jsonpath={.items[?(@.spec.replicas==0)].metadata.name}')
		for deployment in $stopped; do
			printf '{"cause":"webhook-backend-down","subject":"%s","evidence":"%s has no replicas"}\n' "$configuration" "$deployment" >>"${RELAPSE_FINDINGS:-/dev/stdout}"
			kubectl scale deployment -n "$namespace" "$deployment" --replicas="${REPLICAS:-1}"
		done
	done
