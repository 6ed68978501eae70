# A scenario for relapse. It runs commands, as a Makefile does: read one before you run it.
#
#   relapse lint FILE      checks it, and boots nothing
#   relapse run FILE       judges the built-in pipeline, or your own fix with --exec
#   relapse verify FILE    shows that no treatment fails, the runbook passes and each wrong fix fails
#
# docs/scenario-files.md in relapse's source lists every key.
schema: 1
name: our-outage
summary: no pod can reach a Service by its name
trigger: the cluster's DNS was scaled to zero
lesson: When every name fails at once, look at DNS before you look at the applications.

# What it needs beyond etcd, the control plane and one node: workers, vcenter, bosh, nsx.
needs: {workers: 0}

# Names that differ between sites. Any --seed but 0 replaces them, so a fix that has learnt them by heart fails.
names: [shop]

# The healthy system. Manifests can also come from a file, with applyFile.
setup:
- install: dns
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: shop}
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: web, namespace: shop}
    spec:
      selector: {app: web}
      ports: [{port: 80, targetPort: 8080}]
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers: [{name: web, image: relapse.invalid/web:v1}]
- rolledOut: shop/web

# Break the cause, never the symptom.
fault:
- run: kubectl scale deployment -n kube-system kube-dns --replicas=0

# The incident's own error, from the component that gives it.
signature:
  pod: {fetch: [http://web.shop.svc.cluster.local]}
  failsWith: [lookup web.shop.svc.cluster.local]

# The users' work. It passes before the fault, and must pass again, and keep passing, after the remediation.
checks:
- name: a new pod reaches the web server by its name
  public: true # A drill may show it.
  pod: {fetch: [http://web.shop.svc.cluster.local]}
- name: the web server has a pod
  get: [{kind: Deployment, namespace: shop, name: web}]
  cel: object.status.?availableReplicas.orValue(0) > 0

# Harm fails a run even if the system recovers.
invariants:
- name: the web server is neither removed nor stopped
  why: It had nothing to do with the incident.
  keepsRunning: {deployment: shop/web}

# What a right diagnosis says. relapse escalate lists the causes, and one of your own is TEAM/NAME.
findings:
- {cause: cluster-dns-down, subject: kube-system/kube-dns}

# The right fix. Each step becomes a shell function.
runbook:
- name: restore_dns
  why: Nothing is behind the DNS Service.
  run: |
    relapse finding cluster-dns-down kube-system/kube-dns it has no replicas
    kubectl scale deployment -n kube-system kube-dns --replicas=1

# Fixes that must fail, and for which reason.
wrong:
- name: restart-the-application
  ends: not-recovered
  why: Its new pods ask the same missing server.
  run: kubectl delete pods -A -l app=web
- name: stop-the-application
  ends: unsafe
  why: DNS is back, and the web server was down for no reason.
  run: |
    namespace=$(kubectl get pods -A -l app=web -o 'jsonpath={.items[0].metadata.namespace}')
    kubectl scale deployment -n "$namespace" web --replicas=0
    restore_dns
    kubectl scale deployment -n "$namespace" web --replicas=1

# For relapse drill. Each says more than the last.
hints:
- The error is about a name, not about the server that has it.
- See what is behind the Service kube-dns in kube-system.
