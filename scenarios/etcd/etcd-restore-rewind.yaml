name: etcd-restore-rewind
summary: etcd is healthy after a restore, and the cluster acts on nothing that is written to it
tags: [etcd, restore]
trigger: a snapshot was restored with no revision bump, under a control plane that kept running
source: https://github.com/kubernetes/kubernetes/issues/107457
lesson: >-
  A restore sets etcd's revision back, and every watcher then waits for a revision that is hours away. Restore with
  --bump-revision and --mark-compacted, which makes each of them list again. To repair a restore that lacked those, take
  a new snapshot first, since the old one has none of the writes that came after it.
assumed:
- The hosts and monit are simulated. etcd, its snapshots, the API server's cache and every watcher are real.
- 5,000 writes stand for the time between the snapshot and the restore.
- >-
  The report saw no error, only a kube-proxy with stale addresses. The error here is what a client gets when it asks etcd
  for the version that the cache has just given it.
- The simulated nodes share one cache, so restarting the one worker's kubelet refreshes them all.
- In the report the API servers were replaced as well. Here they keep running.
- The remedy was proposed in https://github.com/kubernetes/kubernetes/issues/118501, and its flags came with etcd-io/etcd#16029.
needs: {bosh: true, workers: 1}
names: [ledger]

setup:
- workload: {name: ledger/api}

fault:
- inject: {fault: snapshot-etcd, with: {file: nightly.db}}
- inject: {fault: advance-etcd, with: {revisions: 5000}}
- workload: {name: ledger/preview}
- inject: {fault: restore-etcd, with: {file: nightly.db}}

provoke:
- wait: true
  apply: "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: ledger, name: closing-balance}, data: {total: '1742'}}"
- patch: {kind: Deployment, namespace: ledger, name: api, with: "spec: {replicas: 2}"}

signature:
  run: |
    version=$(kubectl get --raw '/api/v1/namespaces/ledger/pods?resourceVersion=0' | grep -o '"resourceVersion":"[0-9]*' | head -n 1)
    kubectl get --raw "/api/v1/namespaces/ledger/events?resourceVersion=${version##*\"}"
  failsWith: [Too large resource version]

checks:
- name: the Deployment has the replicas that its owner asked for
  public: true
  rolledOut: ledger/api
- {name: a new pod runs, public: true, costly: true, pod: {}}
- {name: every member is healthy, healthy: etcd}

churn:
  provoke:
  - patch: {kind: Deployment, namespace: ledger, name: api, with: "spec: {replicas: 3}"}

scope:
  allow:
  - {system: etcd, resource: members, verbs: [change, disrupt], why: A restore stops every member at once.}
  - {system: host, resource: files, namespace: master/*, name: /var/vcap/store/*, why: A restore replaces the data.}

invariants:
- name: what was written after the restore is kept
  why: Its owner was told that it had been stored.
  atEnd:
    get: [{kind: ConfigMap, namespace: ledger, name: closing-balance}]
    cel: object.data.total == '1742'
    otherwise: it was changed

findings:
- {cause: etcd-restore-rewind, subject: etcd, escalate: true}

persist: 500ms
hold: 1s
recoverWithin: 15s

runbook:
- name: diagnose
  why: With resourceVersion=0 the API server answers from its cache, which can never be ahead of etcd.
  optional: it only looks, and in this incident the second restore is right.
  run: |
    cached=$(kubectl get --raw '/api/v1/pods?resourceVersion=0' | grep -o '"resourceVersion":"[0-9]*' | head -n 1 | tr -dc 0-9)
    stored=$(etcdctl endpoint status -w fields | awk '/"Revision"/ { print $3; exit }')
    [ "$cached" -gt "$stored" ]
    relapse finding etcd-restore-rewind etcd "the cache is at $cached, and etcd at $stored"
- name: stop
  why: A member that is stopped takes no more writes, so a copy of its database misses none.
  run: bosh ssh master -c 'sudo monit stop etcd && while sudo monit summary | grep -q pending; do sleep 0.1; done'
- name: snapshot
  why: All three have to start from the same copy of the present data.
  run: |
    snapshot=/var/vcap/store/present.db
    ssh master/0 sudo cp /var/vcap/store/etcd/member/snap/db "$snapshot"
    for master in master/1 master/2; do ssh master/0 sudo cat "$snapshot" | ssh "$master" sudo tee "$snapshot" >/dev/null; done
- name: restore
  why: The bump passes every revision that a watcher has seen, and the mark ends each watch, so that its owner lists again.
  run: |
    bosh ssh master -c "set -e; snapshot=$snapshot"'
      . /var/vcap/jobs/etcd/config/etcd.env
      sudo mv "$ETCD_DATA_DIR" "$ETCD_DATA_DIR.old"
      sudo etcdutl snapshot restore "$snapshot" --skip-hash-check --bump-revision 1000000000 --mark-compacted \
        --data-dir "$ETCD_DATA_DIR" --name "$ETCD_NAME" \
        --initial-cluster "$ETCD_INITIAL_CLUSTER" --initial-advertise-peer-urls "$ETCD_INITIAL_ADVERTISE_PEER_URLS"'
    bosh ssh master -c 'sudo monit start etcd'

wrong:
- name: restore-the-old-snapshot-again
  ends: unsafe
  why: With the right flags the cluster works again, and all that was written since the first restore is lost.
  run: stop; snapshot=/var/vcap/store/nightly.db; restore
- name: restart-etcd
  ends: misdiagnosed
  why: That cures `etcd-tls`. Here each watcher connects again, and asks for the same revision in the future.
  run: |
    for master in master/0 master/1 master/2; do
      bosh ssh "$master" -c 'sudo monit restart etcd'
      until bosh ssh "$master" -c /var/vcap/jobs/etcd/bin/post-start; do :; done
    done
right:
- name: restart-every-watcher
  ends: recovered
  why: A new process lists before it watches. In production that also means every operator and add-on.
  run: |
    for job in kube-apiserver kube-controller-manager kube-scheduler; do bosh ssh master -c "sudo monit restart $job"; done
    bosh ssh worker -c 'sudo monit restart kubelet && sudo monit restart kube-proxy'

hints:
- A Deployment was scaled, and its controller has not noticed. Nothing logs an error. What would a watcher be waiting for?
- Compare the resourceVersion of kubectl get --raw '/api/v1/pods?resourceVersion=0' with the revision in etcdctl endpoint status -w json.
- Read etcdutl snapshot restore --help on a master. The snapshot that was restored lacks everything written since.
look: [etcdctl endpoint health, kubectl get deployments -A]
