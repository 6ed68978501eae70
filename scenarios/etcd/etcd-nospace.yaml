name: etcd-nospace
summary: history has filled etcd's quota, and the cluster takes no write
tags: [etcd]
trigger: a client rewrote one large key faster than the API server compacts
source: https://github.com/kubernetes/kubernetes/issues/94029
lesson: >-
  It takes three steps, in this order. Compaction frees pages, defragmentation shrinks the file that the quota counts,
  and the alarm stays raised until it is disarmed. A restart does none of them.
assumed:
- The quota is 16 MiB, so that it fills quickly.
- In the report a test created and deleted 100,000 Services. One large key stands for them.
- The remedy is etcd's usual one, and is not taken from the report.
notes:
- It looks like `etcd-tls`, whose remedy here changes nothing.
- etcd, its quota and its alarm are real.
distributions: [tkgi, kubeadm]
needs: {controlPlanes: 3, etcdQuota: 16Mi}

fault:
- fillEtcd: /inventory/snapshot

signature:
  apply: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: next-release}
  failsWith: ["etcdserver: mvcc: database space exceeded"]

checks:
- {name: a new pod runs, public: true, costly: true, pod: {}}
- {name: every member is healthy and no alarm is raised, healthy: etcd}
- {name: every member has half its quota free, etcdFree: 50}
- tkgi: {name: every BOSH job is running, healthy: bosh}

scope: {}

invariants:
- name: no client's key is changed or deleted
  why: The room was taken by old revisions. The present value is somebody's data.
  forbid: {system: etcd, resource: keys, name: /inventory*}

findings:
- {cause: etcd-nospace, subject: etcd}

persist: 500ms
hold: 1500ms

prelude:
  tkgi: |
    masters="master/0 master/1 master/2"
    restart_member() {
      bosh ssh "$1" -c 'sudo monit restart etcd'
      while ssh "$1" sudo monit summary | grep -q pending; do sleep 0.1; done
    }
  kubeadm: |
    masters="control-plane control-plane-1 control-plane-2"
    restart_member() { ssh "$1" 'sudo crictl stop $(sudo crictl ps -q --name "^etcd$")'; }

runbook:
- name: diagnose
  why: One alarm stops writes on every member. Note the present revision.
  run: |
    etcdctl alarm list | grep NOSPACE
    relapse finding etcd-nospace etcd the alarm is raised
    revision=$(etcdctl endpoint status -w fields | awk '/"Revision"/ { print $3; exit }')
- name: compact
  why: The API server compacts by way of a write, which the alarm refuses too. So do it by hand.
  run: etcdctl compact --physical "$revision"
- name: defragment
  why: The freed pages still count against the quota. etcdctl takes one member at a time.
  run: etcdctl defrag
- name: disarm
  why: The alarm does not clear by itself.
  run: etcdctl alarm disarm

wrong:
- name: skip-the-defragmentation
  ends: not-recovered
  why: The file is as large as it was, so the next large write raises the alarm again.
  run: diagnose; compact; disarm
- name: forget-the-alarm
  ends: not-recovered
  why: There is room now, and etcd still refuses every write.
  run: diagnose; compact; defragment
- name: restart-etcd
  ends: not-recovered
  why: The alarm and the history are both on disk.
  run: |
    for master in $masters; do
      restart_member "$master"
      until etcdctl endpoint status >/dev/null; do sleep 0.2; done
    done
- name: delete-the-key
  ends: unsafe
  why: It is the largest key, and its one present value was never the problem.
  run: etcdctl del /inventory/snapshot; main

right:
- name: disarm-too-early-and-again
  ends: recovered
  why: Disarming a full etcd does no harm. What counts is that it is done once there is room.
  run: diagnose; disarm; compact; defragment; disarm

hints:
- The error is etcd's. See etcdctl alarm list, and etcdctl endpoint status -w table.
- The keys are small together. The rest is their history, which can be compacted up to the present revision.
- After that the file is no smaller, and the alarm is still raised. Each needs a command of its own.
look: [etcdctl endpoint status, etcdctl alarm list]
