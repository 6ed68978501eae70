# yaml-language-server: $schema=schemas/config.json
# The gate of the built-in pipeline.
scenarios: [cns-flood, dead-webhook, etcd-tls, webhook-dns-race, kube-dns-overlay]
exec: relapse heal --yes --allow disruptive
baseline: ci/baseline.json
budgets:
  recovery: 30s
