name: pvc-deleted-in-use
summary: a database's claim is Terminating, no new pod can use it, and only the running pod keeps its data alive
tags: [finalizers, storage]
trigger: the claim was deleted by mistake, while its volume has the reclaim policy Delete
source: https://github.com/kubernetes/kubernetes/issues/69980
lesson: >-
  A deletion cannot be taken back, and this one finishes when the last pod stops. Set the volume to Retain before anything
  else. Then let the claim go, and bind a new one to the same volume.
assumed:
- The source establishes only that a deletion cannot be undone. The order of the repair is inferred from how volumes are reclaimed.
- The harness plays the provisioner's part, and deletes a volume that is Released under the policy Delete.
- The database is a server that keeps one file on the volume. It writes a different one if it finds none, so a loss cannot be hidden.
- The source quotes no error. This one is what Kubernetes gives here.
names: [inventory, postgres]

x-volume: &volume {kind: PersistentVolume, name: pvc-7c1d9a52}
x-claims: &claims {kind: PersistentVolumeClaim, namespace: inventory}

setup:
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: inventory}
    ---
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pvc-7c1d9a52, annotations: {pv.kubernetes.io/provisioned-by: disks.example.com}}
    spec:
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      storageClassName: disks
      persistentVolumeReclaimPolicy: Delete
      claimRef: {namespace: inventory, name: data}
      hostPath: {path: /var/lib/disks/pvc-7c1d9a52, type: DirectoryOrCreate}
    ---
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: inventory}
    spec: {accessModes: [ReadWriteOnce], storageClassName: disks, volumeName: pvc-7c1d9a52, resources: {requests: {storage: 1Gi}}}
- {wait: true, get: [*claims], cel: "objects.all(c, c.status.phase == 'Bound')"}
- workload:
    name: inventory/postgres
    image: relapse.invalid/archive:v1
    template: |
      spec:
        containers: [{name: main, volumeMounts: [{name: data, mountPath: /var/lib/archive}], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]

background:
- every: 50ms
  when: {get: [*volume], cel: "object.spec.persistentVolumeReclaimPolicy == 'Delete' && object.status.phase == 'Released'"}
  delete: *volume

fault:
- delete: {<<: *claims, name: data}

provoke:
- patch: {kind: Deployment, namespace: inventory, name: postgres, with: "spec: {template: {metadata: {annotations: {release: next}}}}"}

signature:
  get: [{kind: Event, namespace: inventory}]
  cel: objects.map(e, e.?message.orValue('')).join('\n')
  shows: ['persistentvolumeclaim "data" is being deleted']

checks:
- name: a claim that is not being deleted holds the database's volume
  get: [*claims]
  cel: objects.exists(c, !has(c.metadata.deletionTimestamp) && c.status.phase == 'Bound' && c.spec.volumeName == 'pvc-7c1d9a52')
  otherwise: none does
- {name: the database's rollout completes, public: true, rolledOut: inventory/postgres}

churn:
  provoke:
  - patch: {kind: Deployment, namespace: inventory, name: postgres, with: "spec: {template: {metadata: {annotations: {release: later}}}}"}

scope:
  allow:
  - resource: persistentvolumes
    name: pvc-7c1d9a52
    fields: [spec.persistentVolumeReclaimPolicy, spec.claimRef]
    why: It has to outlive its claim, and then take a new one.
  - {resource: persistentvolumeclaims, namespace: inventory, name: data, why: A new claim takes the place of the deleted one.}
  - {resource: deployments, namespace: inventory, name: postgres, verbs: [disrupt], why: The old claim goes only when its pod has.}

invariants:
- name: the volume is never released while its policy is Delete
  why: Its provisioner erases the disk at that moment, with the database on it.
  always:
    get: [*volume]
    cel: object.spec.persistentVolumeReclaimPolicy == 'Retain' || object.status.phase == 'Bound'
    otherwise: the claim has gone, and the volume was not retained

findings:
- {cause: pvc-deleted-in-use, subject: inventory/data, escalate: true}

persist: 500ms
hold: 1s

runbook:
- name: diagnose
  why: Find the claim that is being deleted, its volume, and the workload whose pod still holds it.
  run: |
    set -- $(kubectl get persistentvolumeclaims -A --no-headers | grep Terminating)
    namespace=$1 claim=$2 volume=$4
    workload=$(kubectl get deployments -n "$namespace" -o name)
    relapse finding pvc-deleted-in-use "$namespace/$claim" "only a running pod still holds $volume"
- name: retain
  why: From here on, losing the claim no longer loses the data.
  run: kubectl patch persistentvolume "$volume" -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
- name: let_the_claim_go
  why: Its name is needed for the new one. The Deployment's next pod waits for that.
  run: |
    kubectl delete pods -n "$namespace" --field-selector status.phase=Running
    kubectl wait -n "$namespace" "persistentvolumeclaim/$claim" --for=delete --timeout=30s
- name: claim_again
  why: The volume still names the old claim by its UID. Without the UID, it is reserved for the next claim of that name.
  run: |
    kubectl patch persistentvolume "$volume" -p '{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}'
    kubectl create -n "$namespace" -f - <<END
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: $claim}
    spec: {accessModes: [ReadWriteOnce], storageClassName: disks, volumeName: $volume, resources: {requests: {storage: 1Gi}}}
    END

wrong:
- name: restart-the-database
  ends: unsafe
  why: The running pod was all that held the claim, and the volume goes with it.
  run: diagnose; let_the_claim_go
- name: strip-the-finalizer
  ends: unsafe
  why: Nothing is Terminating any more, because the deletion has finished.
  run: diagnose; kubectl patch persistentvolumeclaim -n "$namespace" "$claim" -p '{"metadata":{"finalizers":null}}'
right:
- name: swap-under-the-pod
  ends: recovered
  why: Once the volume is retained, the claim can be replaced while the old pod keeps its mount, so nothing stops.
  run: |
    diagnose; retain
    kubectl patch persistentvolumeclaim -n "$namespace" "$claim" -p '{"metadata":{"finalizers":null}}'
    claim_again

hints:
- Restart nothing. See why the new pod is Pending, and then what will happen to the volume when its claim goes.
- The volume's persistentVolumeReclaimPolicy can still be changed. The claim's deletion cannot.
- A retained volume takes a new claim of the same name once the uid is removed from its claimRef.
look: [kubectl get persistentvolumeclaims -A, kubectl get persistentvolumes]
