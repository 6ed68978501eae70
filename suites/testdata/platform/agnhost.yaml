name: agnhost
summary: a webhook that relapse did not write runs as a command of this machine, and is scaled to zero
x-unwanted: &unwanted
  run: kubectl create configmap -n shop probe --from-literal webhook-e2e-test=webhook-disallow --dry-run=server
setup:
- apply: '{apiVersion: v1, kind: Namespace, metadata: {name: shop}}'
- webhook:
    configuration: agnhost
    backend:
      name: policy/agnhost
      image: registry.k8s.io/e2e-test-images/agnhost:2.56
      replicas: 2
      template: |
        spec:
          containers:
          - name: main
            image: registry.k8s.io/e2e-test-images/agnhost:2.56
            args: [webhook, --port=8080, --tls-cert-file=/etc/webhook/certs/tls.crt, --tls-private-key-file=/etc/webhook/certs/tls.key]
            readinessProbe: {httpGet: {scheme: HTTPS, path: /readyz, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
            volumeMounts: [{name: pair, mountPath: /etc/webhook/certs}]
          volumes: [{name: pair, secret: {secretName: agnhost}}]
    with: |
      name: configmaps.agnhost.example
      clientConfig: {service: {namespace: policy, name: agnhost, path: /configmaps}}
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
# The real kubectl finds the API server and the service account as it would in a container.
- run: kubectl run whoami -n policy --restart Never --image corp.example/tools -- auth whoami
- {wait: true, run: kubectl logs -n policy whoami, shows: ["system:serviceaccount:policy:default"]}
fault:
- patch: {kind: Deployment, namespace: policy, name: agnhost, with: 'spec: {replicas: 0}'}
- {wait: true, get: [{kind: Pod, namespace: policy}], cel: objects.size() == 1}
signature: {<<: *unwanted, failsWith: [no endpoints available]}
checks:
- {name: the webhook refuses what it should, <<: *unwanted, failsWith: [unwanted key and value]}
runbook:
- {name: scale, why: The webhook needs a pod., run: kubectl scale deployment -n policy agnhost --replicas 1}
