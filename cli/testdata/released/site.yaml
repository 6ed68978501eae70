names: {vault: secrets-system}
setup:
- apply: '{apiVersion: v1, kind: Namespace, metadata: {name: ops}}'
images:
- {image: corp.example/migrate, succeeds: true}
allow:
- {system: host, resource: files, namespace: "master/*", name: /etc/motd, verbs: [change], why: Every runbook leaves a note.}
commands:
- {name: maintenance-mode, args: [status], output: "off\n"}
