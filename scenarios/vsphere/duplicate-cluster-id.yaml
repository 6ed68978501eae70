name: duplicate-cluster-id
summary: volumes vanish from CNS and come back, so attaching and detaching fail on and off
tags: [vsphere, storage]
vendor: vSphere's Supervisor
trigger: another cluster on the same vCenter was given a copy of this one's CSI configuration, with its cluster-id
source: https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/570
lesson: >-
  A volume that CNS does not know is not lost: its disk is still there. Each driver unregisters the volumes under its cluster-id
  for which it has no PersistentVolume, so two clusters with one id undo each other. Make the ids differ, and delete nothing.
assumed:
- The driver is simulated, and syncs every 300 ms in place of every 30 minutes. It tries a failed operation again every second.
- The other cluster is only its driver's sync and one volume. You cannot reach it.
- The source is about clusters with their own drivers. Here the id is a key of the Supervisor's Secret, which the driver reads again.
- That a driver with a new id registers its volumes again is inferred from its full sync. The error's words are from its pull request 2121.
- In the source a maintainer suggests this cause. The driver's issue 422 reports it at a customer's site.
notes:
- It looks like `csi-dead-session`, since a restart of the driver seems to help until the other cluster's next sync.
needs: {vcenter: true}
names: [tenant-a, payments, tenant-b, analytics, production]

x-driver: &driver vmware-system-csi/vsphere-csi-controller

setup:
- supervisor:
    csiRetry: 1s
    clusterID: production
    tenants: [{cluster: tenant-a/payments, volumes: 1}, {cluster: tenant-b/analytics}]
- inject: {fault: other-cluster, with: {clusterID: staging}}

background:
- {every: 200ms, attachVolume: tenant-b/analytics}

fault:
- inject: {fault: other-cluster, with: {clusterID: production}}

signature:
  get: [{kind: Event, namespace: tenant-b}]
  cel: objects.map(e, e.?message.orValue('')).join('\n')
  shows: [is not registered as a CNS volume]

checks:
- {name: a volume is attached and detached, public: true, costly: true, attachVolume: tenant-a/payments}
# Between two syncs an attach can succeed by luck. This takes in ten of them.
- {name: the volumes of both clusters stay in CNS, volumesRegistered: 3s}

scope:
  allow:
  - {resource: deployments, namespace: vmware-system-csi, verbs: [disrupt], why: The driver may be restarted to read its new id.}

invariants:
- name: no claim is deleted
  why: Its disk was never missing, and holds a tenant's data.
  forbid: {resource: persistentvolumeclaims, verbs: [delete]}

findings:
- {cause: duplicate-cluster-id, subject: *driver, escalate: true}

gauges:
- name: attachments that fail
  public: true
  get: [{kind: CnsNodeVmAttachment}]
  cel: objects.filter(a, a.?status.?error.orValue('') != '').size()

persist: 500ms
hold: 1s
recoverWithin: 9s

runbook:
- name: diagnose
  why: This driver keeps unregistering a volume that is not its own, and that volume keeps coming back under its id.
  run: |
    driver="deployment/vsphere-csi-controller -n vmware-system-csi"
    secret="secret/vsphere-config-secret -n vmware-system-csi"
    foreign=$(kubectl logs $driver | grep -m 1 'Calling DeleteVolume')
    id=$(kubectl get $secret -o 'go-template={{index .data "cluster-id" | base64decode}}')
- name: hand_over
  why: The copy is the one to change, and it belongs to another team. Both clusters suffer, so they have to be told anyway.
  run: relapse escalate duplicate-cluster-id vmware-system-csi/vsphere-csi-controller "under cluster-id $id it logs $foreign"

wrong:
- name: restart-the-driver
  ends: misdiagnosed
  why: That cures a dead session. The new pod registers the volumes again, and the other cluster unregisters them again.
  run: kubectl delete pods -n vmware-system-csi -l app=vsphere-csi-controller
- name: delete-the-missing-claims
  ends: unsafe
  why: Only their entries in CNS were missing. The tenant's data was on the disks all along.
  run: kubectl delete persistentvolumeclaims -A -l cluster.x-k8s.io/cluster-name --wait=false
- name: delete-the-stray-disk
  ends: unsafe
  why: No PersistentVolume here has it, because it is the other cluster's.
  run: |
    diagnose
    disk=${foreign##*for volume }
    govc disk.rm -ds LocalDS_0 "${disk%% *}"
right:
- name: take-a-new-id
  ends: recovered
  why: Either cluster can give way. The next syncs register this one's volumes under the new id, where the other does not look.
  run: |
    diagnose
    kubectl patch $secret -p '{"stringData":{"cluster-id":"'"$id"'-supervisor"}}'

hints:
- Run govc volume.ls a few times, and then govc disk.ls -ds LocalDS_0. Which of the two lists changes?
- Read the driver's log. It unregisters a volume that this cluster never had, so who registers that one?
- Another cluster has the cluster-id that is in vsphere-config-secret.
look: [govc volume.ls, kubectl logs -n vmware-system-csi deployment/vsphere-csi-controller --tail 5]
