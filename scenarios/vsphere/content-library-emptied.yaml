name: content-library-emptied
summary: no cluster can get a new node, because the node templates have been deleted from a shared content library
tags: [vsphere, nodes]
vendor: vSphere's Supervisor
trigger: one namespace unlinked a content library that it shared with another
source: https://knowledge.broadcom.com/external/article/311962
lesson: >-
  Before you replace a Machine, make sure that a new one can be made. With the template gone, the nodes that run are all that
  there will be until it is uploaded again. Unlink nothing else until the Supervisor has been upgraded.
assumed:
- The Image Registry operator, VM Operator and Cluster API are simulated. The flaw is the source's.
- vCenter's REST API is not modelled, so a folder of VM templates stands for the library, and `govc library.ls` does not work.
- The source quotes no error of a VM. This one is from VM Operator's code, and a real Supervisor may give it at admission instead.
- That the template has to be uploaded again is inferred. A copy in another folder stands for the vendor's download.
notes:
- It looks like `cns-flood`, whose remedy of replacing Machines here loses nodes for good.
needs: {vcenter: true}
names: [tenant-a, payments, tenant-b, analytics, tkg-releases]

setup:
- inject: {fault: upload-template, with: {library: tkg-releases, name: photon-5-kube-v1.30.1}}
- inject: {fault: upload-template, with: {library: downloads, name: photon-5-kube-v1.30.1-ova}}
- supervisor:
    library: tkg-releases
    tenants: [{cluster: tenant-a/payments}, {cluster: tenant-b/analytics}]

fault:
- delete: {apiVersion: imageregistry.vmware.com/v1alpha1, kind: ContentLibrary, namespace: tenant-b}
- {wait: true, get: [{apiVersion: vmoperator.vmware.com/v1alpha2, kind: ClusterVirtualMachineImage}], cel: objects.size() == 0}

provoke:
- patch: {kind: MachineDeployment, namespace: tenant-a, with: "spec: {replicas: 2}"}

signature:
  get: [{kind: VirtualMachine, namespace: tenant-a}]
  cel: objects.map(vm, vm.?status.?error.orValue('')).join('\n')
  shows: [no VM image exists for, in namespace or cluster scope]

checks:
- name: every cluster has the nodes that it asks for
  public: true
  steps: [{nodesRunning: tenant-a/payments}, {nodesRunning: tenant-b/analytics}]

churn:
  provoke:
  - patch: {kind: MachineDeployment, namespace: tenant-a, with: "spec: {replicas: 3}"}

scope:
  allow:
  - {system: vcenter, resource: vms, name: photon-*, verbs: [create], why: The template has to be uploaded again.}

findings:
- {cause: content-library-emptied, subject: tkg-releases, escalate: true}

gauges:
- {name: nodes that run, public: true, get: [{kind: VirtualMachine}], cel: "objects.filter(vm, has(vm.status.biosUUID)).size()"}

persist: 500ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: The new VM names an image that no library offers, although its namespace still links one.
  run: |
    set -- $(kubectl get virtualmachines -A --no-headers -o custom-columns=:.metadata.namespace,:.spec.imageName,:.status.error |
      grep 'no VM image exists')
    namespace=$1 image=$2
    library=$(kubectl get contentlibraries -n "$namespace" -o 'jsonpath={.items[0].status.name}')
- name: hand_over
  why: The library's owner has to upload the template again and upgrade the Supervisor. Until then, delete no Machine.
  run: relapse escalate content-library-emptied "$library" "it no longer has $image"

wrong:
- name: replace-the-machines
  ends: unsafe
  why: That clears a lost node in cns-flood. Here the node that ran is destroyed, and its successor has no image either.
  run: main; kubectl delete machines -n "$namespace" --all
- name: restart-vm-operator
  ends: misdiagnosed
  why: It has no stale cache. The template is really gone.
  run: kubectl rollout restart deployments -n vmware-system-vmop
right:
- name: upload-the-template
  ends: recovered
  why: This is what the library's owner does. The image is offered again, and the waiting VM is made from it.
  run: |
    diagnose
    govc vm.clone -vm "/DC0/vm/downloads/$image-ova" -folder "/DC0/vm/$library" -pool '/DC0/host/*/Resources' -template "$image"

hints:
- See why the new Machine is still provisioning, with kubectl get virtualmachines -A.
- kubectl get cvmi lists nothing. Which namespaces link the library now, and what did the Image Registry operator log?
- The templates are gone from vCenter. Escalate, or put the copy in /DC0/vm/downloads back. Delete no Machine.
look: [kubectl get virtualmachines -A, kubectl get cvmi, kubectl get contentlibraries -A]
