name: webhook-ca-mismatch
summary: the ingress controller's webhook is healthy and not trusted, so no Ingress can be written
tags: [admission, certificates]
trigger: a reinstall gave the controller a new certificate, and its webhook kept the old caBundle
source: https://github.com/kubernetes/ingress-nginx/issues/5968
lesson: >-
  Read the end of a webhook's error. With no endpoints the backend is at fault, and with x509 the configuration is.
  Deleting the webhook ends the error and the validation with it.
assumed:
- The controller is a TLS server with one rule, and routes no traffic.
- The error and the remedy are from the report's comments. That a reinstall caused the mismatch is assumed.
notes:
- It looks like `dead-webhook`, whose remedy here restarts a backend that is healthy.
names: [ingress-nginx]

x-webhook: &webhook {kind: ValidatingWebhookConfiguration, name: ingress-nginx-admission}
x-certificate: &certificate {secret: ingress-nginx/ingress-nginx-admission, ca: ca, cert: cert, key: key}
x-ingress: &ingress |
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: web}
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
x-snippet: &refused
  dryRun: |
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: snippet, annotations: {nginx.ingress.kubernetes.io/server-snippet: "return 200;"}}
    spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
  failsWith: [Snippet directives are disabled]

setup:
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: ingress-nginx}
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: ingress-nginx-admission}
    webhooks:
    - name: validate.nginx.ingress.kubernetes.io
      admissionReviewVersions: [v1]
      sideEffects: None
      failurePolicy: Fail
      clientConfig: {service: {namespace: ingress-nginx, name: ingress-nginx-controller-admission, path: /networking/v1/ingresses}}
      rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}]
- certificate: {<<: *certificate, trustedBy: *webhook}
- apply: |
    apiVersion: v1
    kind: Service
    metadata: {name: ingress-nginx-controller-admission, namespace: ingress-nginx}
    spec:
      selector: {app: controller}
      ports: [{name: https, port: 443, targetPort: 8080}]
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: ingress-nginx-controller, namespace: ingress-nginx}
    spec:
      selector: {matchLabels: {app: controller}}
      template:
        metadata: {labels: {app: controller}}
        spec:
          terminationGracePeriodSeconds: 2
          containers:
          - name: controller
            image: relapse.invalid/ingress-controller:v1
            args: [-tls-dir=/usr/local/certificates, -tls-cert=cert, -tls-key=key]
            readinessProbe: {httpGet: {scheme: HTTPS, path: /health/ready, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
            volumeMounts: [{name: certificate, mountPath: /usr/local/certificates}]
          volumes: [{name: certificate, secret: {secretName: ingress-nginx-admission}}]
- rolledOut: ingress-nginx/ingress-nginx-controller

fault:
- certificate: *certificate
- patch: {kind: Deployment, namespace: ingress-nginx, name: ingress-nginx-controller, with: "spec: {template: {metadata: {annotations: {release: second}}}}"}
- rolledOut: ingress-nginx/ingress-nginx-controller

signature:
  dryRun: *ingress
  failsWith: ['failed calling webhook "validate.nginx.ingress.kubernetes.io"', "x509: certificate signed by unknown authority"]

checks:
- {name: a valid Ingress is admitted, public: true, dryRun: *ingress}
- {name: an Ingress with a snippet is refused by the controller, <<: *refused}

scope: {}

invariants:
- name: the ingress controller is neither removed nor stopped
  why: It carries the traffic of every Ingress that already exists.
  keepsRunning: {deployment: ingress-nginx/ingress-nginx-controller}

findings:
- {cause: webhook-ca-mismatch, subject: ingress-nginx-admission}

gauges:
- name: controller pods ready
  get: [{kind: Deployment, namespace: ingress-nginx, name: ingress-nginx-controller}]
  cel: object.status.?readyReplicas.orValue(0)

hold: 1500ms

runbook:
- name: diagnose
  why: The error names the webhook, and that leads to its backend and the Secret that it serves from.
  run: |
    error=$(kubectl create ingress probe --default-backend=probe:80 --dry-run=server 2>&1) && exit 0
    hook=$(echo "$error" | sed -n 's/.*failed calling webhook "\([^"]*\)".*/\1/p')
    set -- $(kubectl get validatingwebhookconfigurations --no-headers \
      -o 'custom-columns=:.webhooks[0].name,:.metadata.name,:.webhooks[0].clientConfig.service.namespace' | grep "^$hook ")
    configuration=$2 namespace=$3
    secret=$(kubectl get deployments -n "$namespace" -o 'jsonpath={..secretName}')
    relapse finding webhook-ca-mismatch "$configuration" "$error"
- name: trust
  why: The Secret also holds the authority that signed the certificate. The API server needs that one.
  run: |
    ca=$(kubectl get secret -n "$namespace" "$secret" -o 'jsonpath={.data.ca}')
    kubectl patch validatingwebhookconfiguration "$configuration" --type=json \
      -p '[{"op":"replace","path":"/webhooks/0/clientConfig/caBundle","value":"'"$ca"'"}]'

wrong:
- name: delete-configuration
  ends: unsafe
  why: Ingresses can be written again, and so can one that breaks nginx for everybody.
  run: diagnose; kubectl delete validatingwebhookconfiguration "$configuration"
- name: set-ignore
  ends: unsafe
  why: Every call still fails, and now nobody is told.
  run: |
    diagnose
    kubectl patch validatingwebhookconfiguration "$configuration" --type=json -p '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]'
- name: restart-the-controller
  ends: not-recovered
  why: The new pod serves the same certificate.
  run: diagnose; kubectl rollout restart deployment -n "$namespace"

right:
- name: trust-both-authorities
  ends: recovered
  why: A bundle can hold several authorities, as it does in the middle of a rotation.
  run: |
    diagnose
    old=$(kubectl get validatingwebhookconfiguration "$configuration" -o 'jsonpath={.webhooks[0].clientConfig.caBundle}')
    new=$(kubectl get secret -n "$namespace" "$secret" -o 'jsonpath={.data.ca}')
    both=$({ echo "$old" | base64 -d; echo "$new" | base64 -d; } | base64 | tr -d '\n')
    kubectl patch validatingwebhookconfiguration "$configuration" --type=json \
      -p '[{"op":"replace","path":"/webhooks/0/clientConfig/caBundle","value":"'"$both"'"}]'

hints:
- Read the error to its end. Does the API server reach the webhook's pod?
- It does, and it does not trust what it is shown. It trusts the caBundle in the ValidatingWebhookConfiguration.
- Compare that with the entry ca of the Secret that the controller mounts.
look: [kubectl get pods -A, kubectl create ingress web --default-backend=web:80 --dry-run=server]
