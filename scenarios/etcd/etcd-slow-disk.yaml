name: etcd-slow-disk
summary: writes are slow and time out, because the disk of etcd's leader takes hundreds of milliseconds to sync
tags: [etcd, disk]
trigger: a member's storage became slow
source: https://github.com/rancher-archives/rke/issues/2295
lesson: >-
  A member syncs each write before it goes on, so a leader with a slow disk delays every write and its own heartbeats.
  Another leader helps the clients of the other members. Only a faster disk, or taking the member out of service, helps
  them all. Compare etcd_disk_wal_fsync_duration_seconds between the members before you restart anything.
assumed:
- The member waits 400 ms wherever it would sync. The report measured 485 ms at the 99th percentile. The warnings are etcd's own.
- Only one member is slow, and it leads at first. The report does not say how many were.
- The report's advice is better storage. Moving the leadership meanwhile is not taken from it.
- The heartbeat's warning is from https://github.com/etcd-io/etcd/issues/7312, which also had a slow disk.
notes:
- It looks like `etcd-nospace`, whose defragmentation here only gives the slow disk more to do.
- The slow member may lose an election by itself. Its own clients are then as slow as before.
distributions: [kubeadm, tkgi]
needs: {controlPlanes: 3}

x-host: &host {tkgi: master/0, kubeadm: control-plane}
# A member that is down passes, since its clients go to the others. A slow follower answers one write at once if it gets
# the entry and its commit together, and the next write then waits for that one's sync.
x-write: &write
  on: *host
  run: |
    nc -z 127.0.0.1 2379 || exit 0
    cd /etc/kubernetes/pki/etcd 2>/dev/null && export ETCDCTL_CACERT=ca.crt ETCDCTL_CERT=peer.crt ETCDCTL_KEY=peer.key
    put() { etcdctl --endpoints 127.0.0.1:2379 --command-timeout 350ms put /probe x 2>&1 | tail -n 1 | tee /dev/stderr | grep -q OK; }
    twice() { put && put; }
    twice 2>/dev/null || twice

fault:
- inject: {fault: slow-etcd-disk, with: {member: 0, fsync: 400ms}}

provoke:
- run: kubectl annotate namespace default --overwrite example.com/written=yes

signature:
  on: *host
  run:
    tkgi: tail -n 100 /var/vcap/sys/log/etcd/etcd.stderr.log | grep 'took too long' | tail -n 1
    kubeadm: crictl ps -q --name '^etcd$' | xargs -r crictl logs --tail 100 2>&1 | grep 'took too long' | tail -n 1
  shows: [took too long]

page: {<<: *write, failsWith: [context deadline exceeded]}

checks:
- {<<: *write, name: the first member takes a write quickly or takes no clients, public: true}
- {name: a new pod runs, public: true, costly: true, pod: {}}

scope:
  allow:
  - {system: etcd, resource: members, name: "0", why: The slow member may be taken out of service.}
  - {system: host, resource: jobs, namespace: *host, name: etcd, why: The slow member may be taken out of service.}
  - kubeadm:
      system: host
      resource: files
      namespace: *host
      name: /etc/kubernetes/manifests/etcd.yaml
      why: A static pod stops when its manifest is moved away.

findings:
- {cause: etcd-slow-disk, subject: *host, escalate: true}

persist: 500ms
hold: 1s

prelude:
  tkgi: |
    masters="master/0 master/1 master/2"
    member_of() { ssh "$1" cat /var/vcap/instance/id; }
    metrics() {
      ssh "$1" 'cd /var/vcap/jobs/etcd/config && sudo curl -s --cacert etcd-ca.crt --cert etcd.crt --key etcd.key https://127.0.0.1:2379/metrics'
    }
    stop_member() {
      ssh "$1" sudo monit stop etcd
      while ssh "$1" sudo monit summary | grep -q pending; do sleep 0.1; done
    }
    start_member() { ssh "$1" sudo monit start etcd; }
  kubeadm: |
    masters="control-plane control-plane-1 control-plane-2"
    member_of() { ssh "$1" uname -n; }
    metrics() { ssh "$1" curl -s http://127.0.0.1:2381/metrics; }
    stop_member() { ssh "$1" sudo mv /etc/kubernetes/manifests/etcd.yaml /root/; }
    start_member() { ssh "$1" sudo mv /root/etcd.yaml /etc/kubernetes/manifests/; }

runbook:
- name: diagnose
  why: Each member times its own syncs. A healthy disk takes under 10 ms.
  run: |
    for master in $masters; do
      mean=$(metrics "$master" | awk '/^etcd_disk_wal_fsync_duration_seconds_sum/ { sum = $2 }
        /^etcd_disk_wal_fsync_duration_seconds_count/ { print int(1000 * sum / ($2 ? $2 : 1)) }')
      if [ "$mean" -gt "${worst:--1}" ]; then worst=$mean slow=$master; fi
    done
    relapse finding etcd-slow-disk "$slow" "a sync takes $worst ms"
- name: move_the_leader
  why: The other two are a quorum that does not wait for the slow disk.
  optional: it only eases the incident, and the slow member may have lost the leadership already.
  run: |
    name=$(member_of "$slow")
    successor=$(etcdctl member list | grep -v " $name," | head -n 1 | cut -d, -f1)
    for try in 1 2 3 4 5; do etcdctl move-leader "$successor" && return; done
    return 1
- name: hand_over
  why: Only a person can find what else uses the disk, or replace it.
  run: relapse escalate etcd-slow-disk "$slow" "its disk takes $worst ms to sync"

wrong:
- name: restart-every-member
  ends: unsafe
  why: The quorum is lost, and the disk is as slow as before.
  run: |
    for master in $masters; do stop_member "$master"; done
    for master in $masters; do start_member "$master"; done
- name: defragment
  ends: misdiagnosed
  why: That is the usual advice for "took too long". It makes the database smaller, and no sync quicker.
  run: etcdctl --command-timeout 30s defrag
- name: only-move-the-leader
  ends: misdiagnosed
  why: The clients of the slow member still wait for its disk, and nobody has been told.
  run: diagnose; move_the_leader
right:
- name: take-it-out-of-service
  ends: recovered
  why: Every client goes to the two quick members. Until the disk is replaced, etcd cannot lose another.
  run: diagnose; move_the_leader; stop_member "$slow"

hints:
- Some writes take half a second or more, and the API server has nothing to do. Read the log of each etcd member.
- One member says that requests took too long. Compare etcd_disk_wal_fsync_duration_seconds in the members' metrics.
- No restart makes a disk faster. Have another member lead, and hand the disk to a person.
look: [etcdctl endpoint status -w table, etcdctl endpoint health]
