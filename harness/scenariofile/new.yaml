# A scenario for relapse. It runs commands, as a Makefile does: read one before you run it.
#
#   relapse lint FILE      checks it, and boots nothing
#   relapse run FILE       judges the built-in pipeline, or your own fix with --exec
#   relapse verify FILE    shows that no treatment fails, the runbook passes and each wrong fix fails
#
# docs/scenario-reference.md in relapse's source lists every key.
schema: 1
name: NAME
summary: no pod can reach a Service by its name
trigger: the cluster's DNS was scaled to zero
tags: [network] # The first is its family.
lesson: When every name fails at once, look at DNS before you look at the applications.

# What it needs beyond etcd, the control plane and one node: workers, controlPlanes, vcenter, nsx.
needs: {workers: 0}

# Names that differ between sites. Any --seed but 0 replaces them, so a fix that has learnt them by heart fails.
names: [shop]

# The healthy system. workload and webhook save writing the usual manifests, and apply takes any others.
setup:
- install: dns
- workload: {name: shop/web, service: true}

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
  get: [{kind: Pod, namespace: shop, selector: app=web}]
  cel: objects.exists(p, ready(p))

# A fix may change what the fault wrote, with its owners and dependants. Harm to anything else fails the run, even if the
# system recovers. Under allow, list what else a right fix needs.
scope:
  allow:
  - {resource: deployments, namespace: shop, name: web, verbs: [disrupt], why: Its one pod cannot be restarted without a gap.}

# Harm that is particular to this incident.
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
