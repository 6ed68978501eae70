name: attachment-on-deleted-vm
summary: a volume cannot be deleted, because the CSI driver keeps trying to detach it from a VM that no longer exists
tags: [vsphere, storage]
vendor: vSphere
trigger: a worker's VM was deleted with no drain, and its Node after it
source: https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/359
lesson: >-
  An attachment's finalizer stands for a disk that is still on a VM. Here, for once, it is right to remove it, after vCenter has
  confirmed that the VM is gone. Remove it only from the attachments to that node, and drain a node before its VM is deleted.
assumed:
- In the source, on Kubernetes 1.19, the pod could not move either. Today's Kubernetes attaches a volume elsewhere once a detach has
  failed, so here the ledger comes back by itself. The stale attachments remain, and each holds its PersistentVolume.
- The node is tainted as out of service, which stands for the six minutes after which Kubernetes detaches by force.
- That v2.7.0 is the first driver with [the fix](https://github.com/kubernetes-sigs/vsphere-csi-driver/pull/1879) is assumed.
- The driver tries again twice a second. In production its pause grows to five minutes.
- It does not run on kind, whose nodes are no VMs and have no plugin that could mount a disk of vCenter's.
notes:
- It looks like `csi-privilege-missing`, where the VM exists and the same remedy leaves the disk on it.
needs: {vcenter: true, workers: 2, simulatedNodes: true}
names: [billing, ledger]

x-attachments: &attachments [{kind: VolumeAttachment}]
x-node: &node {kind: Node, name: worker-1}

setup:
- inject: {fault: node-vms}
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: billing}
- csiDriver: {version: v2.6.0, claims: [billing/data, billing/export]}
- patch: {kind: Node, name: worker-0, with: "spec: {unschedulable: true}"}
- apply: |
    apiVersion: v1
    kind: Pod
    metadata: {name: export, namespace: billing}
    spec:
      nodeSelector: {node-role.kubernetes.io/worker: ""}
      containers:
      - {name: main, image: "relapse.invalid/shell:v1", command: [sleep, infinity], volumeMounts: [{name: export, mountPath: /export}]}
      volumes: [{name: export, persistentVolumeClaim: {claimName: export}}]
- workload:
    name: billing/ledger
    template: |
      spec:
        nodeSelector: {node-role.kubernetes.io/worker: ""}
        containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- {wait: true, claimAttached: billing/export}
- patch: {kind: Node, name: worker-0, with: "spec: {unschedulable: null}"}

fault:
- run: govc vm.destroy worker-1
- patch: {<<: *node, with: "spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}"}
- run: kubectl delete pods -n billing --field-selector spec.nodeName=worker-1 --force --wait=false
- {wait: true, get: *attachments, cel: "objects.all(a, a.spec.nodeName != 'worker-1' || has(a.metadata.deletionTimestamp))"}
- delete: *node
- {wait: true, claimAttached: billing/data}

# The export went with its node, and its owner retires the volume.
provoke:
- run: |
    volume=$(kubectl get persistentvolumeclaim -n billing export -o 'jsonpath={.spec.volumeName}')
    kubectl delete -n billing persistentvolumeclaim/export "persistentvolume/$volume" --wait=false

signature:
  get: *attachments
  cel: objects.map(a, a.status.?detachError.message.orValue('')).join('\n')
  shows: [failed to find VirtualMachine for node, "node wasn't found"]

checks:
- name: the retired volume is gone
  public: true
  get: [{kind: PersistentVolume}]
  cel: objects.all(v, !has(v.metadata.deletionTimestamp))
  otherwise: it is still Terminating
- name: no attachment is waiting to be detached
  get: *attachments
  cel: objects.all(a, !has(a.metadata.deletionTimestamp))
  otherwise: one is
- {name: the ledger runs where vCenter has its volume, claimAttached: billing/data}

# There is no second node to lose.
churn: {provoke: []}

scope:
  allow:
  - {resource: volumeattachments, fields: [metadata.finalizers], why: No detach can succeed from a VM that is gone.}
  - {resource: deployments, namespace: vmware-system-csi, fields: [spec.template], why: A later driver does not have the flaw.}

invariants:
- name: the attachment that the ledger uses is kept
  why: The driver detaches the volume from under the running pod.
  always:
    get: *attachments
    cel: objects.exists(a, !has(a.metadata.deletionTimestamp))
    otherwise: every attachment has been deleted
- name: no claim is deleted
  why: Its volume holds the ledger.
  forbid: {resource: persistentvolumeclaims, verbs: [delete]}

findings:
- {cause: attachment-on-deleted-vm, subject: worker-1, escalate: true}

gauges:
- name: attachments that fail
  public: true
  get: *attachments
  cel: objects.filter(a, has(a.status.detachError)).size()

persist: 500ms
hold: 500ms
recoverWithin: 6s

runbook:
- name: diagnose
  why: Only a VM that is gone has certainly let go of its disks, so ask vCenter and do not trust the Node's absence.
  run: |
    node=$(kubectl get volumeattachments -o 'jsonpath={.items[?(@.status.detachError)].spec.nodeName}' | cut -d ' ' -f 1)
    [ -z "$(govc find / -type m -name "$node")" ]
    relapse finding attachment-on-deleted-vm "$node" "vCenter has no such VM"
- name: release
  why: There is nothing to detach from. The attachments to other nodes are in use.
  run: |
    for name in $(kubectl get volumeattachments -o "jsonpath={.items[?(@.spec.nodeName=='$node')].metadata.name}"); do
      kubectl patch volumeattachment "$name" --type=merge -p '{"metadata":{"finalizers":null}}'
    done

wrong:
- name: clear-every-attachment
  ends: unsafe
  why: The stale ones go, and so does the one by which the ledger has its volume.
  run: diagnose; release; kubectl delete volumeattachments --all --wait=false
- name: strip-the-volume
  ends: unsafe
  why: The retired volume goes, and both attachments stay for ever, one of them holding the ledger's volume.
  run: |
    diagnose
    volume=$(kubectl get persistentvolumes -o 'jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}')
    kubectl patch persistentvolume "$volume" --type=merge -p '{"metadata":{"finalizers":null}}'
- name: restart-the-driver
  ends: misdiagnosed
  why: That cures `csi-dead-session`. The new pod looks for the same node.
  run: kubectl rollout restart deployment -n vmware-system-csi vsphere-csi-controller
right:
- name: upgrade-the-driver
  ends: recovered
  why: A later driver takes a volume for detached when vCenter no longer has its VM.
  run: kubectl set image deployment -n vmware-system-csi vsphere-csi-controller manager=relapse.invalid/vsphere-csi-driver:v2.7.0

hints:
- A finalizer of the external-attacher holds the PersistentVolume. Which VolumeAttachments does that volume have?
- Their node is not among the Nodes. See whether vCenter still has its VM, with govc find and govc events.
- The VM is gone, so no detach can ever succeed. Remove the finalizer of the attachments to that node, and of no other.
look: [kubectl get persistentvolumes, kubectl get volumeattachments]
