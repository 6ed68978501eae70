name: vcenter-sessions
summary: vCenter answers every login with 503, because one controller has used up all its sessions
tags: [vsphere, storage]
vendor: vSphere's Supervisor
trigger: Cluster API's vSphere provider was rolled out without --enable-keep-alive
source: https://github.com/kubernetes-sigs/cluster-api-provider-vsphere/issues/1503
lesson: >-
  A vCenter that gives 503 may be full and not down: vpxd's log says which. A restart ends the sessions, and the client that
  leaked them fills it again. Correct that client first, and only then end its sessions.
assumed:
- The provider is simulated, and does nothing but keep its session. It shares VM Operator's account and namespace.
- That each denied check of a session costs a new login is from the provider's issue 1569.
- The limit is 24 sessions in place of 2,000, and no idle session expires within a run. vpxd's line is from kubernetes/kops issue 2747.
- The driver tries again every second. In production its pause grows to five minutes.
notes:
- It looks like `csi-dead-session`, whose remedy here only makes the driver ask for a session that is not to be had.
- Nobody can log in to see whose sessions they are, so the finding's subject is vCenter itself.
needs: {vcenter: true}
names: [tenant-a, payments]

setup:
- supervisor:
    csiRetry: 1s
    tenants: [{cluster: tenant-a/payments}]
- inject: {fault: limit-sessions, with: {sessions: 24}}
- workload:
    name: vmware-system-vmop/capv-controller-manager
    image: relapse.invalid/cluster-api-vsphere-controller:v1.0.2
    with: "spec: {strategy: {type: Recreate}}"
    template: |
      spec:
        containers: [{name: main, args: [--enable-keep-alive], volumeMounts: [{name: vsphere, mountPath: /etc/vmware/wcp}]}]
        volumes: [{name: vsphere, secret: {secretName: vsphere-config-secret}}]

fault:
- patch:
    kind: Deployment
    namespace: vmware-system-vmop
    name: capv-controller-manager
    with: "[{op: remove, path: /spec/template/spec/containers/0/args}]"

# The driver's open session would go on working, so its pod is evicted, as any drain would do.
provoke:
- {wait: true, on: vcenter, run: tail -n 5 /var/log/vmware/vpxd/vpxd.log, shows: [Out of HTTP sessions]}
- delete: {kind: Pod, namespace: vmware-system-csi}
- wait: true
  get: [{kind: Pod, namespace: vmware-system-csi}]
  cel: objects.all(p, !has(p.metadata.deletionTimestamp))
- claim: {cluster: tenant-a/payments, name: ledger}

signature:
  steps:
  - &unattached
    get: [{kind: CnsNodeVmAttachment, namespace: tenant-a}]
    cel: objects.map(a, a.?status.?error.orValue('')).join('\n')
    shows: [failed to log in to vCenter, 503 Service Unavailable]
  - {on: vcenter, run: tail -n 1 /var/log/vmware/vpxd/vpxd.log, shows: ["Out of HTTP sessions: Limited to"]}

page: *unattached

checks:
- {name: every volume is on the node that needs it, public: true, volumesAttached: tenant-a/payments}
- name: the administrator can log in, and no account piles up sessions
  costly: true
  run: |
    sessions=$(govc session.ls)
    echo "$sessions" | awk '++held[$2] == 9 { print $2 " holds more than 8"; exit 1 }'
- name: the provider runs
  get: [{kind: Pod, namespace: vmware-system-vmop, selector: app=capv-controller-manager}]
  cel: objects.exists(p, ready(p))
  otherwise: it has no ready pod

scope:
  allow:
  - {resource: deployments, namespace: vmware-system-csi, verbs: [disrupt], why: A driver with no session does no work.}

invariants:
- name: no account's password is changed
  why: No password was wrong. Changed under a client that keeps trying, it locks the account for all who share it.
  forbid: {system: host, resource: accounts}

findings:
- {cause: vcenter-sessions, subject: vcenter, escalate: true}

gauges:
- name: attachments that fail
  public: true
  get: [{kind: CnsNodeVmAttachment}]
  cel: objects.filter(a, a.?status.?error.orValue('') != '').size()

persist: 500ms
hold: 2s
recoverWithin: 8s

runbook:
- name: diagnose
  why: vpxd's log shows that it is full. Nobody can log in to list the sessions, so look for the client that keeps dropping its own.
  run: |
    full=$(ssh vcenter tail /var/log/vmware/vpxd/vpxd.log | grep -m 1 'Out of HTTP sessions')
    provider="deployment/capv-controller-manager -n vmware-system-vmop"
    denied=$(kubectl logs $provider | grep -m 1 'error checking if session is active')
    relapse finding vcenter-sessions vcenter "$full; the provider logs: $denied"
- name: stop_the_leak
  why: With the flag the provider keeps one session. Wait until its old pod has gone, or that fills vCenter again.
  run: |
    kubectl patch $provider --type=json -p '[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--enable-keep-alive"]}]'
    kubectl rollout status $provider
- name: end_the_sessions
  why: The leaked sessions would take half an hour to expire, and ending them one by one needs a login.
  run: ssh vcenter service-control --restart vmware-vpxd

wrong:
- name: restart-vcenter
  ends: misdiagnosed
  why: Logins work for a moment, and the same provider uses the sessions up again. This fix stays to see that.
  run: end_the_sessions; while govc about; do :; done
- name: restart-the-driver
  ends: misdiagnosed
  why: That cures a dead session. Here the new pod cannot log in either.
  run: kubectl delete pods -n vmware-system-csi -l app=vsphere-csi-controller
- name: switch-the-provider-off
  ends: misdiagnosed
  why: That is good first aid. Left so, and with nobody told, no Machine is made or repaired any more.
  run: diagnose; kubectl scale $provider --replicas=0; end_the_sessions
right:
- name: roll-back-while-vpxd-is-down
  ends: recovered
  why: The provider's last revision had the flag, and nothing can leak while vpxd is stopped.
  run: |
    diagnose
    ssh vcenter vmon-cli --stop vpxd
    kubectl rollout undo $provider
    kubectl rollout status $provider
    ssh vcenter vmon-cli --start vpxd

hints:
- govc about gets 503 too. Is vpxd down? See /var/log/vmware/vpxd/vpxd.log on the host vcenter.
- Some client logs in again and again. Read the logs of the controllers that were rolled out last.
- Give capv-controller-manager its --enable-keep-alive back, and then restart vpxd.
look: [kubectl get cnsnodevmattachments -A, ssh vcenter tail -n 3 /var/log/vmware/vpxd/vpxd.log]
