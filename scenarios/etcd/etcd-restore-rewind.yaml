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
- The hosts and their tools are simulated. etcd, its snapshots, the API server's cache and every watcher are real.
- 5,000 writes stand for the time between the snapshot and the restore.
- >-
  The report saw no error, only a kube-proxy with stale addresses. The error here is what a client gets when it asks etcd
  for the version that the cache has just given it.
- The simulated nodes share one cache, so restarting the one worker's kubelet refreshes them all.
- In the report the API servers were replaced as well. Here they keep running.
- The remedy was proposed in https://github.com/kubernetes/kubernetes/issues/118501, and its flags came with etcd-io/etcd#16029.
distributions: [tkgi, kubeadm]
needs: {controlPlanes: 3, workers: 1}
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
  - {system: host, resource: files, name: {tkgi: /var/vcap/store/*, kubeadm: /var/lib/etcd*}, why: A restore replaces the data.}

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

prelude:
  tkgi: |
    masters="master/0 master/1 master/2" data=/var/vcap/store/etcd backups=/var/vcap/store
    await_monit() { for host in "$@"; do while ssh "$host" sudo monit summary | grep -q pending; do sleep 0.1; done; done; }
    restart_on() { bosh ssh "$1" -c "sudo monit restart $2"; await_monit "$1"; }
  kubeadm: |
    masters="control-plane control-plane-1 control-plane-2" data=/var/lib/etcd backups=/var/backups
    restart_on() { ssh "$1" "sudo crictl stop \$(sudo crictl ps -q --name '^$2\$')"; }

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
  run:
    tkgi: bosh ssh master -c 'sudo monit stop etcd'; await_monit $masters
    kubeadm: |
      for master in $masters; do ssh "$master" sudo mv /etc/kubernetes/manifests/etcd.yaml /root/; done
      for master in $masters; do while ssh "$master" sudo crictl ps -q --name '^etcd$' | grep -q .; do sleep 0.1; done; done
- name: snapshot
  why: All three have to start from the same copy of the present data.
  run: |
    snapshot=$backups/present.db
    for master in $masters; do
      ssh "${masters%% *}" sudo cat $data/member/snap/db | ssh "$master" "sudo sh -c 'cat >$snapshot && chmod 600 $snapshot'"
    done
- name: restore
  why: The bump passes every revision that a watcher has seen, and the mark ends each watch, so that its owner lists again.
  run:
    tkgi: |
      for master in $masters; do
        ssh "$master" sudo bash -es "$snapshot" <<'END'
      . /var/vcap/jobs/etcd/config/etcd.env
      mv "$ETCD_DATA_DIR" "$ETCD_DATA_DIR.old"
      etcdutl snapshot restore "$1" --skip-hash-check --bump-revision 1000000000 --mark-compacted --data-dir "$ETCD_DATA_DIR" \
        --name "$ETCD_NAME" --initial-cluster "$ETCD_INITIAL_CLUSTER" --initial-advertise-peer-urls "$ETCD_INITIAL_ADVERTISE_PEER_URLS"
      END
      done
      bosh ssh master -c 'sudo monit start etcd'
    kubeadm: |
      # Only the manifest of the member that joined last lists them all.
      cluster=$(ssh "${masters##* }" sudo cat /root/etcd.yaml | sed -n 's/.*--initial-cluster=//p')
      for master in $masters; do
        ssh "$master" sudo bash -es "$snapshot" "$cluster" <<'END'
      flag() { sed -n "s/.* --$1=//p" /root/etcd.yaml; }
      mv /var/lib/etcd /var/lib/etcd.old
      etcdutl snapshot restore "$1" --skip-hash-check --bump-revision 1000000000 --mark-compacted --data-dir /var/lib/etcd \
        --name "$(flag name)" --initial-cluster "$2" --initial-advertise-peer-urls "$(flag initial-advertise-peer-urls)"
      END
      done
      for master in $masters; do ssh "$master" sudo mv /root/etcd.yaml /etc/kubernetes/manifests/; done

wrong:
- name: restore-the-old-snapshot-again
  ends: unsafe
  why: With the right flags the cluster works again, and all that was written since the first restore is lost.
  run: stop; snapshot=$backups/nightly.db; restore
- name: restart-etcd
  ends: misdiagnosed
  why: That cures `etcd-tls`. Here each watcher connects again, and asks for the same revision in the future.
  run: |
    for master in $masters; do
      restart_on "$master" etcd
      until etcdctl endpoint health; do sleep 0.2; done
    done
right:
- name: restart-every-watcher
  ends: recovered
  why: A new process lists before it watches. In production that also means every operator and add-on.
  run:
    tkgi: |
      for job in kube-apiserver kube-controller-manager kube-scheduler; do
        for master in $masters; do restart_on "$master" $job; done
      done
      restart_on worker/0 kubelet; restart_on worker/0 kube-proxy
    kubeadm: |
      for pod in kube-apiserver kube-controller-manager kube-scheduler; do
        for master in $masters; do restart_on "$master" $pod; done
      done
      ssh worker-0 sudo systemctl restart kubelet

hints:
- A Deployment was scaled, and its controller has not noticed. Nothing logs an error. What would a watcher be waiting for?
- Compare the resourceVersion of kubectl get --raw '/api/v1/pods?resourceVersion=0' with the revision in etcdctl endpoint status -w json.
- Read etcdutl snapshot restore --help on a master. The snapshot that was restored lacks everything written since.
look: [etcdctl endpoint health, kubectl get deployments -A]
