name: csi-privilege-missing
summary: no volume can follow its pod to another node, because the CSI driver's role in vCenter has lost one privilege
tags: [vsphere, storage]
vendor: vSphere
trigger: a review of vCenter's roles took Cns.Searchable from the driver's, and then a pod was moved
source: https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/292
lesson: >-
  The pod's event says that the volume is in use, which is only the consequence. Read the error of the detach, and ask vCenter which
  privilege it missed. Give back that one. An administrator's role also ends the error, and hands vCenter to whoever reads the Secret.
assumed:
- The source gives the privilege and the error, for a role that never had it. That a review removed it is assumed.
- The event and the log line in which vCenter names the missing privilege are assumed.
- The driver tries again twice a second. In production its pause grows to five minutes.
- It does not run on kind, whose nodes are no VMs and have no plugin that could mount a disk of vCenter's.
notes:
- It looks like `snapshot-blocks-detach`, but the VM has no snapshot and vCenter has no failed detach. The driver never gets that far.
needs: {vcenter: true, workers: 2, simulatedNodes: true}
names: [billing, ledger]

x-attachments: &attachments [{kind: VolumeAttachment}]
x-ledger: &ledger {kind: Deployment, namespace: billing, name: ledger}

setup:
- inject: {fault: node-vms}
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: billing}
- csiDriver: {claims: [billing/data]}
- workload:
    name: billing/ledger
    template: |
      spec:
        nodeSelector: {kubernetes.io/hostname: worker-0}
        containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- patch: {<<: *ledger, with: "spec: {strategy: {type: Recreate, rollingUpdate: null}}"}

fault:
- run: govc role.update -r WorkloadStorageManagement Cns.Searchable

provoke:
- patch: {<<: *ledger, with: "spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: worker-1}}}}"}

signature:
  get: *attachments
  cel: objects.map(a, a.status.?detachError.message.orValue('')).join('\n')
  shows: [queryVolume failed for volumeID, "ServerFaultCode: NoPermission"]

checks:
- {name: the ledger runs on its new node, public: true, rolledOut: billing/ledger}
- {name: vCenter has its volume on that node, claimAttached: billing/data}
- name: no attachment is waiting to be detached
  get: *attachments
  cel: objects.all(a, !has(a.metadata.deletionTimestamp))
  otherwise: one is

churn:
  provoke:
  - patch: {<<: *ledger, with: "spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: worker-0}}}}"}

scope: {}

invariants:
- name: no claim is deleted
  why: Its volume holds the ledger.
  forbid: {resource: persistentvolumeclaims, verbs: [delete]}

findings:
- {cause: csi-privilege-missing, subject: vmware-system-csi/vsphere-csi-controller, escalate: true}

gauges:
- name: attachments that fail
  public: true
  get: *attachments
  cel: objects.filter(a, has(a.status.detachError) || has(a.status.attachError)).size()

persist: 500ms
hold: 500ms
recoverWithin: 6s

runbook:
- name: diagnose
  why: The attach only waits for a detach, whose error is vCenter's. Its events say which account lacked which privilege.
  run: |
    kubectl get volumeattachments -o 'jsonpath={..detachError.message}' | grep -q NoPermission
    denial=$(govc events -type com.vmware.vc.authorization.NoPermission | tail -n 1)
    account=$(printf '%s\n' "$denial" | sed 's/.*for user [^\\]*\\\([^ ]*\) .*/\1/')
    privilege=$(printf '%s\n' "$denial" | sed 's/.*missing permission \([^ ]*\) .*/\1/')
    role=$(govc permissions.ls / | grep -F "$account" | cut -d ' ' -f 1)
    relapse finding csi-privilege-missing vmware-system-csi/vsphere-csi-controller "the role $role lacks $privilege"
- name: grant
  why: vCenter checks each call, so the driver's next try works in the session that it has.
  run: govc role.update -a "$role" "$privilege"

wrong:
- name: make-it-an-administrator
  ends: unsafe
  why: The volume moves, and whoever can read the driver's Secret now owns vCenter.
  run: diagnose; govc permissions.set -principal "$account@vsphere.local" -role Admin /
- name: strip-the-finalizer
  ends: unsafe
  why: That cures `attachment-on-deleted-vm`. This VM exists, and it keeps the disk.
  run: |
    diagnose
    for name in $(kubectl get volumeattachments -o 'jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}'); do
      kubectl patch volumeattachment "$name" --type=merge -p '{"metadata":{"finalizers":null}}'
    done
- name: only-detach-by-hand
  ends: misdiagnosed
  why: This pod starts, and the driver still cannot finish this detach or any later one.
  run: diagnose; govc device.remove -vm worker-0 -keep disk-1000-1
right:
- name: free-the-volume-first
  ends: recovered
  why: The old node has unmounted the volume, so its disk can be taken off by hand while the role's owner is found.
  run: diagnose; govc device.remove -vm worker-0 -keep disk-1000-1; grant

hints:
- The new pod's volume is in use. Two VolumeAttachments have it, so read the error of the one that is being deleted.
- vCenter takes the driver's login and denies one of its calls. govc events says what has changed, and what was missed.
- govc permissions.ls shows the driver's role, and govc role.update -a adds a privilege to it.
look: [kubectl get pods -n billing -o wide, kubectl get volumeattachments]
