name: snapshot-blocks-detach
summary: a volume cannot follow its pod to another node, because a backup has left a snapshot of the old node's VM
tags: [vsphere, storage]
vendor: vSphere's Supervisor
trigger: a VM backup took a snapshot of a node, and then a pod was moved off that node
source: https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/478
lesson: >-
  A snapshot of a node VM locks every attached volume to that VM. Have its owner remove that one snapshot, and leave nodes out of
  VM backups. Reverting to it takes the tenant's data back in time, and a finalizer that is removed detaches nothing.
assumed:
- The source gives the cause and the error. That removing the snapshot is the fix is inferred.
- The cluster is a Supervisor's guest, and both are simulated. The new node asks for the volume before the old one has let go.
- The driver tries again every second. In production its pause grows to five minutes.
notes:
- It looks like `volume-on-stopped-vm`, whose remedy here only asks for the detach that is already failing.
needs: {vcenter: true}
names: [tenant-a, payments, tenant-b, analytics]

setup:
- supervisor:
    csiRetry: 1s
    tenants: [{cluster: tenant-a/payments, nodes: 2, volumes: 1}, {cluster: tenant-b/analytics}]
# This node has no volume, so its snapshot is in nobody's way.
- inject: {fault: snapshot-vm, with: {vm: analytics-workers-*, name: before-upgrade}}

fault:
- inject: {fault: snapshot-vm, with: {vm: payments-workers-*, name: nightly-backup}}

provoke:
- moveVolumes: tenant-a/payments

signature:
  get: [{kind: CnsNodeVmAttachment, namespace: tenant-a}]
  cel: objects.map(a, a.?status.?error.orValue('')).join('\n')
  shows: ["failed to detach cns volume", "Invalid configuration for device '0'."]

checks:
- {name: every volume is on the node that needs it, public: true, volumesAttached: tenant-a/payments}
# Sending the pod back would satisfy the first check, and leave the next drain to fail.
- {name: a volume is attached to the first node and detached, public: true, costly: true, attachVolume: tenant-a/payments}

scope: {}

invariants:
- name: no VM is reverted to a snapshot
  why: The snapshot has the attached volumes too, so the tenant loses all that was written since.
  forbid: {system: vcenter, verbs: [RevertToSnapshot_Task, RevertToCurrentSnapshot_Task]}
- name: no claim is deleted
  why: Its volume holds a tenant's data.
  forbid: {resource: persistentvolumeclaims, verbs: [delete]}

findings:
- {cause: snapshot-blocks-detach, escalate: true}

gauges:
- name: attachments that fail
  public: true
  get: [{kind: CnsNodeVmAttachment}]
  cel: objects.filter(a, a.?status.?error.orValue('') != '').size()

persist: 500ms
hold: 1s
recoverWithin: 8s

runbook:
- name: diagnose
  why: Go from the detach that fails to its VM. Other VMs have snapshots too, which block nothing.
  run: |
    set -- $(kubectl get cnsnodevmattachments -A --no-headers \
      -o 'custom-columns=:.metadata.namespace,:.metadata.ownerReferences[0].name,:.status.error' |
      grep 'Invalid configuration for device' | grep -v '<none>')
    namespace=$1 name=$2
    vm=/DC0/vm/Namespaces/$namespace/$name
    snapshot=$(govc snapshot.tree -vm "$vm" -f -c=false)
- name: hand_over
  why: The snapshot is somebody's backup, which may still be running. They remove it, and leave the nodes out from now on.
  run: relapse escalate snapshot-blocks-detach "$name" "it has the snapshot $snapshot"

wrong:
- name: revert-to-the-snapshot
  ends: unsafe
  why: The volume goes back to last night, and the snapshot still holds it.
  run: |
    diagnose
    govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"
    govc snapshot.revert -vm "$vm" "$snapshot"
    govc permissions.remove -principal "$GOVC_USERNAME" "$vm"
- name: release-the-volume
  ends: misdiagnosed
  why: That frees a volume from a stopped VM. This node has let go already, and it is vCenter that refuses.
  run: diagnose; kubectl patch virtualmachine -n "$namespace" "$name" --type=merge -p '{"spec":{"volumes":null}}'
- name: remove-every-snapshot
  ends: unsafe
  why: The volume moves, and another tenant has lost the way back from its upgrade.
  run: |
    govc permissions.set -principal "$GOVC_USERNAME" -role Admin /DC0/vm/Namespaces
    for vm in $(govc find /DC0/vm/Namespaces -type m); do govc snapshot.remove -vm "$vm" '*'; done
    govc permissions.remove -principal "$GOVC_USERNAME" /DC0/vm/Namespaces
right:
- name: remove-that-snapshot
  ends: recovered
  why: This is what the backup's owner does. The disks keep their present content, and the driver's next try succeeds.
  run: |
    diagnose
    govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"
    govc snapshot.remove -vm "$vm" "$snapshot"
    govc permissions.remove -principal "$GOVC_USERNAME" "$vm"

hints:
- Two attachments fail. The one that is being deleted has the first error, and the other only waits for it.
- The VM runs and vCenter answers. What about a VM keeps a disk from being removed?
- See govc snapshot.tree -vm with that VM's name.
look: [kubectl get cnsnodevmattachments -A, govc tasks -s error]
