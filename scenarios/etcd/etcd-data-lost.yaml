name: etcd-data-lost
summary: an etcd member exits at every start, because it has lost its data and its peers still remember it
tags: [etcd, membership]
trigger: a master restarted with an empty data directory
source: https://github.com/etcd-io/etcd/issues/11410
lesson: >-
  A member is its data. Without the data it has forgotten its votes, so its peers refuse it under its old id. Remove
  it, add it again and start it empty. Until then the quorum needs both other members, so restart neither.
assumed:
- The hosts and monit are simulated. The members, their data and their membership are real.
- >-
  The start script asks the peers whether the member has been added, and joins them if so. Where yours does not, also
  set `ETCD_INITIAL_CLUSTER_STATE=existing`.
- >-
  Raft panics when a member that its peers remember starts empty with the state `existing`. A panic would end the whole
  platform, so the start fails with the panic's words.
notes:
- It looks like `etcd-stale-member`, whose remedy here leaves two members and no tolerance of a failure.
needs: {bosh: true}

fault:
- inject: {fault: lose-etcd-data, with: {member: 2}}

signature:
  on: master/2
  run: tail -n 1 /var/vcap/sys/log/etcd/etcd.stderr.log
  shows: [has already been bootstrapped]

checks:
- {name: every BOSH job is running, public: true, healthy: bosh}
- name: the three members are healthy, and are one cluster
  steps: [{healthy: etcd}, {etcdMembers: 3}]
- {name: a new pod runs, public: true, costly: true, pod: {}}

scope:
  allow:
  - {system: etcd, resource: members, name: "2", why: The member has to come back as a new one.}
  - {system: host, resource: files, namespace: master/2, name: /var/vcap/store/*, why: The member has to start empty.}
  - system: host
    resource: files
    namespace: master/2
    name: /var/vcap/jobs/etcd/config/etcd.env
    verbs: [change]
    why: etcdctl member add prints settings for the new member.

invariants:
- name: the member still demands a client certificate
  why: Without that, anyone who reaches its port can read every Secret.
  atEnd: {on: master/2, run: grep CLIENT_CERT_AUTH /var/vcap/jobs/etcd/config/etcd.env | tail -n 1, shows: ["true"]}
- name: etcd is left with three members
  why: With two, the failure of either stops the cluster, and nothing shows any more that one is missing.
  atEnd: {on: master/0, run: 'echo "$(etcdctl --endpoints 127.0.0.1:2379 member list | grep -c .) members"', shows: [3 members]}

findings:
- {cause: etcd-data-lost, subject: master/2, escalate: true}

persist: 500ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: Find the master whose job is down, and read why. BOSH names each member after its instance.
  run: |
    for master in master/0 master/1 master/2; do
      if ssh "$master" sudo tail -n 1 /var/vcap/sys/log/etcd/etcd.stderr.log | grep -q 'already been bootstrapped'; then host=$master; fi
    done
    name=$(ssh "$host" cat /var/vcap/instance/id)
    set -- $(etcdctl member list | grep "$name" | tr -d ,)
    id=$1 peer=$4
    relapse finding etcd-data-lost "$host" "its peers remember it as $id"
- name: remove
  why: The old id stands for votes and entries that are gone.
  run: etcdctl member remove "$id"
- name: add
  why: It gets a new id. etcd refuses until the other two have been connected for five seconds.
  run: |
    for try in $(seq 20); do
      if etcdctl member add "$name" --peer-urls "$peer" "$@"; then return; fi
      sleep 0.5
    done
    return 1
- name: start
  why: The leader then sends it all the data.
  run: bosh ssh "$host" -c 'sudo monit start etcd'

wrong:
- name: restart-every-member
  ends: unsafe
  why: That cures `etcd-tls`. Here one member is already down, so each restart of another loses the quorum.
  run: for master in master/0 master/1 master/2; do bosh ssh "$master" -c 'sudo monit restart etcd'; done
- name: only-say-existing
  ends: misdiagnosed
  why: That skips the check at the start. The leader then refers to entries that the member no longer has.
  run: |
    diagnose
    echo ETCD_INITIAL_CLUSTER_STATE=existing | ssh "$host" sudo tee -a /var/vcap/jobs/etcd/config/etcd.env
    start
- name: only-remove
  ends: unsafe
  why: That cures `etcd-stale-member`, where a replacement waits to join. Here nothing adds the member again.
  run: diagnose; remove
right:
- name: rejoin-as-a-learner
  ends: recovered
  why: A learner has no vote while it catches up, so the quorum is never larger than the members that have the data.
  run: |
    diagnose; remove; add --learner
    echo ETCD_INITIAL_CLUSTER_STATE=existing | ssh "$host" sudo tee -a /var/vcap/jobs/etcd/config/etcd.env
    start
    on_peer() { ssh master/0 etcdctl --endpoints 127.0.0.1:2379 "$@"; }
    until on_peer member promote "$(on_peer member list | grep "$peer" | cut -d, -f1)"; do sleep 0.5; done

hints:
- bosh vms shows a master that is failing. Read its /var/vcap/sys/log/etcd/etcd.stderr.log.
- Its data directory is empty, and etcdctl member list still has it under its old id. Leave the other two running.
- Remove the member, add it again at the same peer URL, and start its job.
look: [bosh vms, etcdctl member list]
