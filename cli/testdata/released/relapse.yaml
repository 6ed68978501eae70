folders: [incidents]
scenarios: [dead-webhook/scaled-down, marker]
all: false
variants: false
seeds: [0]
repeat: 1
backend: embedded
nodeImage: localhost/node:v1
exec: ./fix.sh
daemon: false
rbac: role.yaml
env: [REPLICAS=2]
timeout: 2m
baseline: baseline.json
budgets:
  recovery: 1m
  scenarios: [{name: marker, recovery: 90s}]
