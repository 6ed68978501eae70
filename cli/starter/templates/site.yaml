# What is particular to your platform. relapse site relapse-site.yaml checks this file.

# What built your clusters: kubeadm or tkgi. Without it, each incident has its own.
# distribution: kubeadm

# Your names for the published ones, as in "vault: secrets-system". relapse describe lists a scenario's names.
names:
[[- range .Names]]
  # [[.]]: [[.]]
[[- end]]

# Your add-ons, which are installed before the fault.
setup:
# - applyFile: manifests/
# - kustomize: overlays/staging
# - helm: {release: injector, chart: ./charts/injector, namespace: tools, values: [values.yaml]}

# What runs for your images. Any other image idles.
images:
# - {image: registry.example.com/migrate, succeeds: true}
# - {image: registry.example.com/webhook, command: [./bin/webhook]}

# Changes that are your habit, and so are not harm.
allow:
# - {resource: configmaps, namespace: ops, name: incident-log, why: Every runbook adds a line to it.}

# Canned answers for your own tools on the simulated hosts.
commands:
# - {name: maintenance-mode, args: [status], output: "off"}
