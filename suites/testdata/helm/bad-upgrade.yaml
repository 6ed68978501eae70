name: bad-upgrade
summary: a Helm upgrade points a webhook's Service at a port on which nothing listens
x-unwanted: &unwanted
  run: kubectl create configmap -n shop probe --from-literal webhook-e2e-test=webhook-disallow --dry-run=server
setup:
- apply: '{apiVersion: v1, kind: Namespace, metadata: {name: shop}}'
fault:
- run: helm upgrade guard ./chart --namespace policy --set targetPort=9443 --wait
signature: {<<: *unwanted, failsWith: [failed calling webhook, connection refused]}
checks:
- {name: the webhook refuses what it should, <<: *unwanted, failsWith: [unwanted key and value]}
scope: {}
runbook:
- {name: rollback, why: The last revision worked., run: helm rollback guard --namespace policy --wait}
