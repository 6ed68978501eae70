# yaml-language-server: $schema=../../schemas/site.json
names:
  vault: secrets-system
  worker/0: node-a.corp.example
setup:
- kustomize: addons
images:
- {image: registry.example.com/ops/exporter, program: "app:v1"}
allow:
- {resource: configmaps, namespace: ops, name: incident-log, why: Every runbook notes in it what it did.}
commands:
- {name: maintenance-mode, args: [status], output: "off\n"}
