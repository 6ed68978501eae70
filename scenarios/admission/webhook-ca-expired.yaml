name: webhook-ca-expired
summary: cert-manager's webhook runs and never gets ready, so no Certificate can be written
tags: [admission, certificates]
trigger: the authority that the webhook made for itself a year ago has run out, and then its pod was replaced
source: https://github.com/cert-manager/cert-manager/issues/7617
lesson: >-
  Read the log of a webhook that is not ready before you restart it. One that is its own issuer loads the same expired authority
  at every start. Delete that one Secret, and it makes a new authority. The Secrets beside it cannot be made again.
assumed:
- The webhook is a model, which issues real certificates and has one rule. It also does cainjector's work.
- The year does not pass. The fault puts an authority that has expired in the Secret and the caBundle.
- The log's words, and that v1.15.3 renews the authority, are from cert-manager/cert-manager#7138. Two people there say that it did not.
notes:
- It looks like `dead-webhook` and `webhook-ca-mismatch`. Their remedies here start the same pod, and trust the same authority.
names: [certs]

x-webhook: &webhook {kind: ValidatingWebhookConfiguration, name: cert-manager-webhook}

setup:
- apply: |
    {apiVersion: v1, kind: Namespace, metadata: {name: certs}}
    ---
    {apiVersion: v1, kind: ServiceAccount, metadata: {name: webhook, namespace: certs}}
    ---
    {apiVersion: v1, kind: Secret, metadata: {name: acme-account, namespace: certs}, stringData: {tls.key: the-only-copy}}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: cert-manager-webhook}
    rules:
    - {apiGroups: [""], resources: [secrets], verbs: [get, update], resourceNames: [cert-manager-webhook-ca]}
    - {apiGroups: [""], resources: [secrets], verbs: [create]}
    - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, update]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: cert-manager-webhook}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cert-manager-webhook}
    subjects: [{kind: ServiceAccount, name: webhook, namespace: certs}]
    ---
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: certificates.cert-manager.io}
    spec:
      group: cert-manager.io
      scope: Namespaced
      names: {kind: Certificate, plural: certificates}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: cert-manager-webhook, annotations: {cert-manager.io/inject-ca-from-secret: certs/cert-manager-webhook-ca}}
    webhooks:
    - name: webhook.cert-manager.io
      admissionReviewVersions: [v1]
      sideEffects: None
      clientConfig: {service: {namespace: certs, name: cert-manager-webhook, path: /validate}}
      rules: [{apiGroups: [cert-manager.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: ["*"]}]
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: cert-manager-webhook, namespace: certs}
    spec: {selector: {app: cert-manager-webhook}, ports: [{name: https, port: 443, targetPort: 8080}]}
- workload:
    name: certs/cert-manager-webhook
    image: relapse.invalid/cert-manager-webhook:v1.15.1
    template: |
      spec:
        serviceAccountName: webhook
        containers:
        - name: main
          args: [--dynamic-serving-ca-secret-name=cert-manager-webhook-ca]
          readinessProbe: {httpGet: {path: /healthz, port: 6080}, periodSeconds: 1, timeoutSeconds: 5}

fault:
- certificate: {secret: certs/cert-manager-webhook-ca, authority: true, caExpires: -1h, trustedBy: *webhook}
- delete: &pods {kind: Pod, namespace: certs}
- wait: true
  get: [*pods]
  cel: objects.size() == 1 && objects.all(p, !has(p.metadata.deletionTimestamp) && p.status.phase == 'Running')

signature:
  logs: {of: certs/cert-manager-webhook, tail: 1}
  shows: ["Failed to generate serving certificate, retrying...", "internal error: CA certificate has expired, try again later"]

page:
  dryRun: &valid '{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: shop}, spec: {secretName: shop}}'
  failsWith: ['failed calling webhook "webhook.cert-manager.io"']

checks:
- {name: a valid Certificate is admitted, public: true, dryRun: *valid}
- name: a Certificate that names no Secret is refused
  dryRun: '{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: shop}, spec: {}}'
  failsWith: ["spec.secretName: Required value"]

scope:
  allow:
  - {resource: secrets, namespace: certs, name: cert-manager-webhook-ca, why: The webhook makes it again.}

findings:
- {cause: webhook-ca-expired, subject: cert-manager-webhook}

persist: 500ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: The pod runs and is not ready. Its log says why, and names the Secret that it loads.
  run: |
    namespace=$(kubectl get validatingwebhookconfiguration cert-manager-webhook -o 'jsonpath={.webhooks[0].clientConfig.service.namespace}')
    log=$(kubectl logs -n "$namespace" deployment/cert-manager-webhook)
    secret=$(echo "$log" | sed -n 's/.*secret_name=//p')
    relapse finding webhook-ca-expired cert-manager-webhook "$(echo "$log" | tail -n 1)"
- name: delete_the_authority
  why: It signs only the webhook's own certificate. The webhook makes a new one, and the caBundle follows.
  run: kubectl delete secret -n "$namespace" "$secret"

wrong:
- name: restart-the-webhook
  ends: not-recovered
  why: The new pod loads the same authority.
  run: diagnose; kubectl rollout restart deployment -n "$namespace"
- name: trust-the-secret
  ends: not-recovered
  why: That repairs a caBundle which lags behind its Secret. This one has the Secret's authority already.
  run: |
    diagnose
    ca=$(kubectl get secret -n "$namespace" "$secret" -o 'jsonpath={.data.ca\.crt}')
    kubectl patch validatingwebhookconfiguration cert-manager-webhook --type=json \
      -p '[{"op":"replace","path":"/webhooks/0/clientConfig/caBundle","value":"'"$ca"'"}]'
- name: delete-every-secret
  ends: unsafe
  why: The webhook recovers, and the key of the ACME account is lost.
  run: diagnose; kubectl delete secrets -n "$namespace" --all
right:
- name: upgrade
  ends: recovered
  why: That release replaces an expired authority by itself, so next year is safe too.
  run: diagnose; kubectl set image -n "$namespace" deployment/cert-manager-webhook main=relapse.invalid/cert-manager-webhook:v1.15.3

hints:
- The webhook's pod does not crash, and is not ready either. Read its log.
- Nobody mounts a certificate into that pod. Where does it get one?
- It keeps its own authority in a Secret, and makes a new one when it finds none.
look: [kubectl get pods -A, kubectl get validatingwebhookconfigurations]
