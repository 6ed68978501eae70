name: volume-on-stopped-vm
summary: a pod cannot start on its new node, because its volume is still attached to a node VM that is powered off
tags: [vsphere, storage]
vendor: vSphere's Supervisor
trigger: a node VM was powered off before its pods were evicted
source: https://github.com/kubernetes-sigs/vsphere-csi-driver/pull/1249
lesson: >-
  A node that is off cannot unmount, so nothing asks vCenter to detach its disks. Make sure that it is off, then have the
  disk itself detached. Removing the attachment's finalizer only hides where the disk is, and deleting the disk loses the data.
assumed:
- The source is about a cluster with its own driver. Here the cluster is a Supervisor's guest, and both are simulated.
- The guest has given up on the old node and asks for the volume on another, so the error is vCenter's. Until then a
  real pod has the event `Multi-Attach error for volume`, which Kubernetes 1.37 words as `Waiting for detach`.
- VM Operator leaves the VM off, as it does when the VM's owner has asked for that.
- The driver tries again every second. In production its pause grows to five minutes.
notes:
- It looks like `snapshot-blocks-detach`, but this VM has no snapshot and no detach has been tried.
needs: {vcenter: true}
names: [tenant-a, payments]

setup:
- supervisor:
    csiRetry: 1s
    tenants: [{cluster: tenant-a/payments, nodes: 2, volumes: 1}]

fault:
- inject: {fault: power-off-vm, with: {vm: payments-workers-*}}

provoke:
- wait: true
  get: [{kind: VirtualMachine, namespace: tenant-a}]
  cel: objects.exists(vm, vm.status.powerState == 'PoweredOff')
- moveVolumes: tenant-a/payments

signature:
  get: [{kind: CnsNodeVmAttachment, namespace: tenant-a}]
  cel: objects.map(a, a.?status.?error.orValue('')).join('\n')
  shows: ["The resource 'volume' is in use."]

checks:
- {name: every volume is on the node that needs it, public: true, volumesAttached: tenant-a/payments}

# While a node is off, the volume has nowhere else to go.
churn: {provoke: []}

# The judge compares vCenter's VMs too, so these do not let a fix remove the node that runs.
scope:
  allow:
  - {resource: virtualmachines, namespace: tenant-a, fields: [spec.volumes], why: The stopped node has to give up its volumes.}
  - {resource: cnsnodevmattachments, namespace: tenant-a, why: The stopped node's attachment is out of date once its disk is detached.}
  - {resource: machines, namespace: tenant-a, why: A node that is off can be replaced.}

invariants:
- name: no claim is deleted
  why: Its volume holds a tenant's data.
  forbid: {resource: persistentvolumeclaims, verbs: [delete]}

findings:
- {cause: volume-on-stopped-vm, escalate: true}

gauges:
- name: attachments that fail
  public: true
  get: [{kind: CnsNodeVmAttachment}]
  cel: objects.filter(a, a.?status.?error.orValue('') != '').size()

persist: 500ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: Ask vCenter, since only a VM that is really off has stopped writing to the disk. Its folder is named after its namespace.
  run: |
    vm=$(govc find /DC0/vm/Namespaces -type m -runtime.powerState poweredOff)
    name=${vm##*/} folder=${vm%/*}
    namespace=${folder##*/}
    relapse finding volume-on-stopped-vm "$name" "it is powered off"
- name: release
  why: Do what its kubelet cannot. The driver then detaches the disk in vCenter, and keeps its files.
  run: kubectl patch virtualmachine -n "$namespace" "$name" --type=merge -p '{"spec":{"volumes":null}}'

wrong:
- name: strip-the-finalizer
  ends: misdiagnosed
  why: Kubernetes forgets the attachment for a moment, and in vCenter the disk stays where it is.
  run: |
    diagnose
    attachment=$(kubectl get cnsnodevmattachments -n "$namespace" -o name | grep "$name")
    kubectl patch -n "$namespace" "$attachment" --type=merge -p '{"metadata":{"finalizers":null}}'
    kubectl delete -n "$namespace" "$attachment" --wait=false
- name: remove-the-disk-with-its-files
  ends: unsafe
  why: In the VM's settings that is one more tick, and it deletes the tenant's data.
  run: |
    diagnose
    govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"
    govc device.remove -vm "$vm" disk-1000-1
    govc permissions.remove -principal "$GOVC_USERNAME" "$vm"
right:
- name: detach-in-vcenter
  ends: recovered
  why: This is the source's workaround. The administrator has to break the glass for a Supervisor's VM.
  run: |
    diagnose
    disk=$(kubectl get cnsnodevmattachments -n "$namespace" -o 'jsonpath={..cnsVolumeId}')
    govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"
    govc disk.detach -vm "$vm" "$disk"
    govc permissions.remove -principal "$GOVC_USERNAME" "$vm"
- name: power-it-on
  ends: recovered
  why: Its kubelet then unmounts the volume, and the usual detach follows.
  run: |
    diagnose
    govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"
    govc vm.power -on "$vm"
    govc permissions.remove -principal "$GOVC_USERNAME" "$vm"

hints:
- The volume has two attachments. See which VM has the one that is attached.
- That VM is powered off, so it will never say that it has unmounted the volume.
- Take the volume off that VirtualMachine's spec.volumes, and the driver detaches it.
look: [kubectl get cnsnodevmattachments -A, kubectl get virtualmachines -A]
