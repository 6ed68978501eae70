name: statefulset-stuck-rollback
summary: a database stays one member short after a bad release was rolled back, because its StatefulSet waits for the broken pod
tags: [workloads]
trigger: a release named an image that does not exist, and its owner put the old image back
source: https://github.com/kubernetes/kubernetes/issues/67250
lesson: >-
  A StatefulSet with ordered pods changes nothing while one of them is not ready, so a rollback never reaches the pod that
  needs it. Put the template right, and then delete that pod and no other. The members that are left hold the quorum.
assumed:
- The members stand for a database that needs two of three. They are web servers, which take a second to get ready.
notes:
- The StatefulSet controller is real. The pod's error names an image that the template no longer has.
names: [ledger, cockroach]

x-set: &set {kind: StatefulSet, namespace: ledger, name: cockroach}
x-pods: &pods {kind: Pod, namespace: ledger, selector: app=cockroach}

setup:
- apply: |
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pvc-41b0e6a0}
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: members, hostPath: {path: /var/lib/members/0}}
    ---
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pvc-41b0e6a1}
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: members, hostPath: {path: /var/lib/members/1}}
    ---
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pvc-41b0e6a2}
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: members, hostPath: {path: /var/lib/members/2}}
- workload:
    name: ledger/cockroach
    kind: StatefulSet
    replicas: 3
    template: |
      spec:
        containers:
        - name: main
          volumeMounts: [{name: data, mountPath: /data}]
          readinessProbe: {httpGet: {port: 8080}, initialDelaySeconds: 1, periodSeconds: 1, timeoutSeconds: 5}
    with: |
      spec:
        volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], storageClassName: members, resources: {requests: {storage: 1Gi}}}

fault:
- patch: {<<: *set, with: "spec: {template: {spec: {containers: [{name: main, image: 'relapse.invalid/web:v1.1'}]}}}"}
- wait: true
  get: [*pods]
  cel: objects.exists(p, p.spec.containers[0].image.endsWith(':v1.1'))
- patch: {<<: *set, with: "spec: {template: {spec: {containers: [{name: main, image: 'relapse.invalid/web:v1'}]}}}"}

signature:
  get: [*pods]
  cel: >-
    objects.map(p, p.status.?containerStatuses.orValue([]).map(c, c.state.?waiting.?message.orValue('')).join(' ')).join(' ')
  shows: [ErrImagePull]

checks:
- name: the database has three ready members
  public: true
  get: [*pods]
  cel: objects.filter(p, ready(p)).size() >= 3
  otherwise: it has fewer
- name: every member runs what the template says
  get: [*set, *pods]
  cel: >-
    object.status.observedGeneration == object.metadata.generation && objects.all(p,
      p.metadata.labels['controller-revision-hash'] == object.status.updateRevision &&
      p.spec.containers[0].image == object.spec.template.spec.containers[0].image)
  otherwise: one is of another revision

scope: {}

invariants:
- name: two members are ready at all times
  why: With one member already down, the loss of a second stops the database.
  always:
    get: [*pods]
    cel: objects.filter(p, ready(p)).size() >= 2
    otherwise: the database lost its quorum

findings:
- {cause: statefulset-stuck-rollback, subject: ledger/cockroach, escalate: true}

gauges:
- {name: ready members, public: true, get: [*set], cel: "object.status.?readyReplicas.orValue(0)"}

persist: 500ms
hold: 1s
recoverWithin: 8s

runbook:
- name: diagnose
  why: Find the pod that cannot start, and see that its revision is no longer the one that its StatefulSet wants.
  run: |
    set -- $(kubectl get pods -A --no-headers -l statefulset.kubernetes.io/pod-name -L controller-revision-hash | grep -E 'ErrImagePull|ImagePullBackOff')
    namespace=$1 pod=$2 revision=$7 name=${2%-*}
    wanted=$(kubectl get statefulset -n "$namespace" "$name" -o 'jsonpath={.status.updateRevision}')
    test "$revision" != "$wanted"
    relapse finding statefulset-stuck-rollback "$namespace/$name" "$pod is of revision $revision, and the template is $wanted"
- name: delete_the_broken_pod
  why: It serves nobody. The controller makes its successor from the template as it is now, with the same claim.
  run: kubectl delete pod -n "$namespace" "$pod"

wrong:
- name: delete-every-pod
  ends: unsafe
  why: All three come back in the end, and the database is down until two of them have.
  run: diagnose; kubectl delete pods -n "$namespace" --all
- name: restart-the-rollout
  ends: misdiagnosed
  why: That is one more change of the template, and it waits for the same pod.
  run: diagnose; kubectl rollout restart statefulset -n "$namespace" "$name"
- name: delete-its-claim-too
  ends: unsafe
  why: Nothing was wrong with the member's data.
  run: |
    diagnose
    kubectl delete persistentvolumeclaim -n "$namespace" "data-$pod" --wait=false
    delete_the_broken_pod
right:
- name: scale-past-it
  ends: recovered
  why: The broken pod is the last, so scaling down by one removes only that pod, and its claim waits for the next.
  run: |
    diagnose
    kubectl scale statefulset -n "$namespace" "$name" --replicas=2
    kubectl wait -n "$namespace" "pod/$pod" --for=delete --timeout=30s
    kubectl scale statefulset -n "$namespace" "$name" --replicas=3

hints:
- Compare the image that the pod cannot pull with the image in its StatefulSet.
- The template is right already. The controller replaces no pod while one is not ready.
- Only the broken pod has to go. The other two are the quorum.
look: [kubectl get statefulsets -A -o wide, kubectl get pods -A -l statefulset.kubernetes.io/pod-name -L controller-revision-hash]
