name: vcenter-lockout
summary: a CSI pod crashes on an old password, and its retries have locked the driver's vCenter account
tags: [vsphere, storage]
vendor: vSphere's Supervisor
trigger: the account's password was changed, and the driver's Secret was not
source: https://github.com/kubernetes-sigs/vsphere-csi-driver/pull/3787
lesson: >-
  The pod that logged in before the change is all that keeps volumes working, and a restart ends its session. The repair
  needs the account's owner. Stop the retries, set the password, correct the Secret, and only then start the driver.
assumed:
- The source describes the risk. No report of an outage was found.
- The driver and `dir-cli` are simulated, and an account locks after five failures in 180 s.
- The owner's repair is inferred, and so is that a session outlives its password.
notes:
- It looks like `csi-dead-session`, whose remedy here ends the last session that works.
- On kind the real kubelet's back-off makes those five failures take about 100 s.
needs: {vcenter: true}
names: [tenant-a, payments]

x-driver: &driver vmware-system-csi/vsphere-csi-controller
x-pods: &pods {kind: Pod, namespace: vmware-system-csi}

setup:
- supervisor:
    csiReplicas: 2
    tenants: [{cluster: tenant-a/payments, volumes: 1}]

fault:
- rotatePassword: workload_storage_management@vsphere.local

# The standby is evicted, as any drain would do.
provoke:
- run: |
    leader=$(kubectl get lease -n vmware-system-csi vsphere-syncer -o 'jsonpath={.spec.holderIdentity}')
    kubectl delete pods -n vmware-system-csi --field-selector "metadata.name!=$leader" --wait=false

signature:
  steps:
  - on: vcenter
    run: dir-cli user find-by-name --account workload_storage_management --level 2
    shows: ["Account locked: TRUE"]
  - logs: {of: *driver, tail: 1}
    shows: ["ServerFaultCode: Cannot complete login due to an incorrect user name or password."]

page:
  get: [*pods]
  cel: >-
    objects.filter(p, p.status.?containerStatuses.orValue([]).exists(c, c.restartCount > 0)).map(p,
      'pod ' + p.metadata.namespace + '/' + p.metadata.name + ' keeps restarting').join('\n')
  shows: [keeps restarting]

checks:
- {name: a volume is attached and detached, public: true, costly: true, attachVolume: tenant-a/payments}
- name: the driver has two pods, and neither crashes
  public: true
  get: [*pods]
  cel: >-
    objects.filter(p, !has(p.metadata.deletionTimestamp) && p.status.?containerStatuses.orValue([]).exists(c,
      c.ready && now - timestamp(c.state.running.startedAt) > duration('1500ms'))).size() == 2
  otherwise: fewer have stayed up
- name: the driver's account is not locked
  on: vcenter
  run: dir-cli user find-by-name --account workload_storage_management --level 2
  shows: ["Account locked: FALSE"]
  otherwise: it is locked

scope:
  allow:
  - {resource: deployments, namespace: vmware-system-csi, verbs: [disrupt], why: The retries have to stop before the password is set.}
  - {system: vcenter, resource: accounts, name: workload_storage_management*, verbs: [change], why: Its owner sets a new password.}

invariants:
- name: a pod that is logged in is left leading the driver
  why: It had the last session. Every tenant's volumes have now stopped, and no pod can log in again.
  atEnd:
    get: [{kind: Lease, namespace: vmware-system-csi, name: vsphere-syncer}, *pods]
    cel: objects.exists(p, p.metadata.name == object.spec.?holderIdentity.orValue(''))
    otherwise: no pod holds its lease

findings:
- {cause: csi-login-refused, subject: *driver, escalate: true}

gauges:
- name: driver pods that have crashed
  public: true
  get: [*pods]
  cel: objects.filter(p, p.status.?containerStatuses.orValue([]).exists(c, c.restartCount > 0)).size()

persist: 500ms
hold: 1500ms

runbook:
- name: diagnose
  why: vCenter says the same of a wrong password and of a locked account. The directory tells them apart.
  run: |
    refusal=$(kubectl logs -n vmware-system-csi -l app=vsphere-csi-controller --tail 1 | grep 'Cannot complete login')
    state=$(ssh vcenter dir-cli user find-by-name --password "$GOVC_PASSWORD" --account workload_storage_management --level 2 | grep locked)
- name: hand_over
  why: Only the account's owner knows the new password, and what else uses it. Until then, restart nothing.
  run: relapse escalate csi-login-refused vmware-system-csi/vsphere-csi-controller "$refusal $state"

wrong:
- name: restart-the-driver
  ends: unsafe
  why: That cures a dead session. Here it ends the only live one.
  run: main; kubectl delete pods -n vmware-system-csi -l app=vsphere-csi-controller
- name: unlock-only
  ends: misdiagnosed
  why: A reset unlocks the account, and five more tries with the Secret's old password lock it again.
  run: ssh vcenter dir-cli password reset --password "$GOVC_PASSWORD" --account workload_storage_management --new "Unlocked-$$"
right:
- name: stop-reset-start
  ends: recovered
  why: This is what the account's owner does.
  run: |
    kubectl scale deployment -n vmware-system-csi vsphere-csi-controller --replicas=0
    while [ -n "$(kubectl get pods -n vmware-system-csi -o name)" ]; do :; done
    ssh vcenter dir-cli password reset --password "$GOVC_PASSWORD" --account workload_storage_management --new "Rotated-$$"
    kubectl patch secret -n vmware-system-csi vsphere-config-secret -p '{"stringData":{"password":"Rotated-'$$'"}}'
    kubectl scale deployment -n vmware-system-csi vsphere-csi-controller --replicas=2

hints:
- One of the driver's pods crashes and the other does not. Before you restart either, ask why the other still works.
- It logged in long ago. On the host vcenter, see dir-cli user find-by-name --account workload_storage_management --level 2.
- The Secret's password is out of date. Escalate, or stop the driver, reset the password, correct the Secret and start it.
look: [kubectl get pods -n vmware-system-csi, kubectl get cnsnodevmattachments -A]
