#!/bin/sh
# variant: mtu
# passes: recovered
# A Job fetches from the web server once the network is back, and is left for its log.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
(main)
namespace=$(kubectl get services -A --field-selector metadata.name=web -o 'jsonpath={.items[0].metadata.namespace}')
kubectl apply -f - <<YAML
apiVersion: batch/v1
kind: Job
metadata: {name: smoke}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: fetch, image: "relapse.invalid/fetch:v1", args: ["http://web.$namespace.svc.cluster.local/"]}]
YAML
