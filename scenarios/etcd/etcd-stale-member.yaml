name: etcd-stale-member
summary: a new master cannot join etcd, because the member that it replaces is dead and still listed
tags: [etcd, membership]
trigger: a master was replaced, and its member was never removed
source: https://github.com/etcd-io/etcd/issues/10499
lesson: >-
  Remove before you add. A dead member still counts, so a fourth would raise the quorum to three while two are alive,
  and etcd refuses. Removing the dead one keeps the quorum at two.
assumed:
- The hosts and monit are simulated. The members, and etcd's check of a change of membership, are real.
- >-
  There is no fourth host, so the new master has the name and the address of the old one. Its disk is empty, and the old
  disk is kept in `/var/vcap/store/orphaned`.
- The harness plays the installer. It asks again and again to add the new member, and starts the member once it is added.
notes:
- It looks like `etcd-data-lost`. There the member has tried to start, and nothing will add it again.
needs: {bosh: true}

x-join: &join
  on: master/2
  run: etcdctl member add "$(cat /var/vcap/instance/id)" --peer-urls https://master-2.etcd.cfcr.internal:2380

setup:
# For its first five seconds etcd refuses any new member with the incident's error. Wait until it looks at the request.
- {<<: *join, wait: true, failsWith: [Peer URLs already exists]}

background:
- every: 500ms
  when:
    on: master/2
    run: if test -d /var/vcap/store/orphaned && test ! -d /var/vcap/store/etcd/member/wal; then echo new; fi
    shows: [new]
  on: master/2
  run: |
    mkdir -p /var/vcap/sys/log/installer
    etcdctl member add "$(cat /var/vcap/instance/id)" --peer-urls https://master-2.etcd.cfcr.internal:2380 \
      >>/var/vcap/sys/log/installer/join.log 2>&1 || etcdctl member list | grep unstarted && monit start etcd

fault:
- {on: master/2, run: monit stop etcd && mv /var/vcap/store/etcd /var/vcap/store/orphaned}

signature:
  steps:
  # etcd says the same for five seconds after any member has joined. The installer asks only while its master has no data.
  - {on: master/2, run: test ! -d /var/vcap/store/etcd/member/wal}
  - {<<: *join, failsWith: ["etcdserver: unhealthy cluster"]}

checks:
- {name: every BOSH job is running, public: true, healthy: bosh}
- name: the three members are healthy, and are one cluster
  steps: [{healthy: etcd}, {etcdMembers: 3}]
- {name: a new pod runs, public: true, costly: true, pod: {}}

scope:
  allow:
  - {system: etcd, resource: members, name: "2", why: The dead member has to make way for the new one.}
  - {system: host, resource: files, namespace: master/2, name: /var/vcap/store/*, why: The new member needs data.}

findings:
- {cause: etcd-stale-member, subject: master/2, escalate: true}

persist: 500ms
hold: 1s
recoverWithin: 8s

runbook:
- name: diagnose
  why: Find the listed member whose host has neither its process nor its data. Only such a member cannot come back.
  run: |
    for master in master/0 master/1 master/2; do
      ssh "$master" sudo test -d /var/vcap/store/etcd/member/wal || host=$master
    done
    name=$(ssh "$host" cat /var/vcap/instance/id)
    set -- $(etcdctl member list | grep "$name" | tr -d ,)
    id=$1 peer=$4
    relapse finding etcd-stale-member "$host" "$id is listed, and its data is gone"
- name: remove
  why: The two that are left are a quorum of three too, so etcd accepts the installer's next try.
  run: etcdctl member remove "$id"

wrong:
- name: add-first
  ends: remediation-error
  why: etcd refuses you as it refuses the installer, even for a learner.
  run: diagnose; etcdctl member add "$name" --peer-urls "$peer" --learner
- name: start-it
  ends: misdiagnosed
  why: The new master has no data, so it cannot take the old member's place under the old id.
  run: diagnose; bosh ssh "$host" -c 'sudo monit start etcd'
- name: force-a-new-cluster
  ends: unsafe
  why: That is for a quorum that is lost. Here it stops a cluster that works, and throws out a healthy member with the dead one.
  run: |
    bosh ssh master/1 -c 'sudo monit stop etcd'
    echo ETCD_FORCE_NEW_CLUSTER=true | ssh master/0 sudo tee -a /var/vcap/jobs/etcd/config/etcd.env
    bosh ssh master/0 -c 'sudo monit restart etcd'
right:
- name: bring-back-the-old-disk
  ends: recovered
  why: With its data, the new master is the old member, and the membership need not change.
  run: diagnose; bosh ssh "$host" -c 'sudo mv /var/vcap/store/orphaned /var/vcap/store/etcd && sudo monit start etcd'

hints:
- On the master that is not running, read /var/vcap/sys/log/installer/join.log.
- Compare etcdctl member list with etcdctl endpoint health. How many votes would a cluster of four need?
- Remove the member that does not answer. The installer does the rest.
look: [bosh vms, etcdctl member list]
