# Run relapse gate in this folder.
scenarios: [dead-webhook, healthy]
exec: ./fix.sh
env: [REPLICAS=2]
rbac: ../role.yaml
baseline: baseline.json
budgets:
  recovery: 1m
