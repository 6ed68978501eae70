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
# A command reads the site's folder. It can change nothing there, and cannot use the socket that the test has put there.
- run: |
    kubectl create configmap -n policy settings --from-literal key=value
    kubectl apply -n policy -f - <<'END'
    apiVersion: v1
    kind: Pod
    metadata: {name: writer}
    spec:
      restartPolicy: Never
      volumes: [{name: settings, configMap: {name: settings, items: [{key: key, path: folder/written}]}}]
      containers:
      - name: main
        image: corp.example/shell
        volumeMounts: [{name: settings, mountPath: /usr/lib/settings}]
        args:
        - -c
        - |
          touch /tmp/own && ls site.yaml && cat /usr/lib/settings/folder/written
          touch written || echo unwritable
          ./agnhost dial mock.sock
          # The platform refreshes a mounted ConfigMap each second.
          rm -r /usr/lib/settings/folder && ln -s "$PWD" /usr/lib/settings/folder && sleep 2 && echo linked
    END
- wait: true
  run: kubectl logs -n policy writer
  shows: [site.yaml, value, unwritable, "mock.sock: connect: permission denied", linked]
fault:
- patch: {kind: Deployment, namespace: policy, name: agnhost, with: 'spec: {replicas: 0}'}
- {wait: true, get: [{kind: Pod, namespace: policy}], cel: objects.size() == 2}
signature: {<<: *unwanted, failsWith: [no endpoints available]}
checks:
- {name: the webhook refuses what it should, <<: *unwanted, failsWith: [unwanted key and value]}
runbook:
- {name: scale, why: The webhook needs a pod., run: kubectl scale deployment -n policy agnhost --replicas 1}
