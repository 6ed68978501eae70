name: etcd-data-lost
summary: an etcd member exits at every start, because it has lost its data and its peers still remember it
tags: [etcd, membership]
trigger: a host of the control plane restarted with an empty data directory
source: https://github.com/etcd-io/etcd/issues/11410
lesson: >-
  A member is its data. Without the data it has forgotten its votes, so its peers refuse it under its old id. Remove
  it, add it again and start it empty. Until then the quorum needs both other members, so restart neither.
assumed:
- The hosts and their tools are simulated. The members, their data and their membership are real.
- tkgi: >-
    The start script asks the peers whether the member has been added, and joins them if so. Where yours does not, also
    set `ETCD_INITIAL_CLUSTER_STATE=existing`.
- >-
  Raft panics when a member that its peers remember starts empty with the state `existing`. A panic would end the whole
  platform, so the start fails with the panic's words.
notes:
- It looks like `etcd-stale-member`, whose remedy here leaves two members and no tolerance of a failure.
- Under `kubeadm`, a member that has joined has the state `existing` in its manifest, so it exits with raft's words and not the report's.
distributions: [tkgi, kubeadm]
needs: {controlPlanes: 3}

x-host: &host {tkgi: master/2, kubeadm: control-plane-2}

fault:
- inject: {fault: lose-etcd-data, with: {member: 2}}

signature:
  on: *host
  run:
    tkgi: tail -n 1 /var/vcap/sys/log/etcd/etcd.stderr.log
    kubeadm: crictl logs --tail 5 "$(crictl ps -a -q --latest --name '^etcd$')" 2>&1
  shows: [{tkgi: has already been bootstrapped, kubeadm: "Was the raft log corrupted, truncated, or lost?"}]

page: {healthy: etcd, failsWith: [connection refused]}

checks:
- tkgi: {name: every BOSH job is running, public: true, healthy: bosh}
- kubeadm:
    name: every control-plane node has an etcd pod that is ready
    public: true
    get: [{kind: Pod, namespace: kube-system, selector: component=etcd}]
    cel: objects.filter(p, ready(p)).size() == 3
    otherwise: one does not
- name: the three members are healthy, and are one cluster
  steps: [{healthy: etcd}, {etcdMembers: 3}]
- {name: a new pod runs, public: true, costly: true, pod: {}}

scope:
  allow:
  - {system: etcd, resource: members, name: "2", why: The member has to come back as a new one.}
  - system: host
    resource: files
    namespace: *host
    name: {tkgi: /var/vcap/store/*, kubeadm: /var/lib/etcd*}
    why: The member has to start empty.
  - system: host
    resource: files
    namespace: *host
    name: {tkgi: /var/vcap/jobs/etcd/config/etcd.env, kubeadm: /etc/kubernetes/manifests/etcd.yaml}
    verbs: [change]
    why: etcdctl member add prints settings for the new member.

invariants:
- name: the member still demands a client certificate
  why: Without that, anyone who reaches its port can read every Secret.
  atEnd:
    on: *host
    run:
      tkgi: grep CLIENT_CERT_AUTH /var/vcap/jobs/etcd/config/etcd.env | tail -n 1
      kubeadm: if cd /etc/kubernetes/manifests && test -e etcd.yaml; then grep -e --client-cert-auth etcd.yaml | tail -n 1; else echo true; fi
    shows: ["true"]
    otherwise: it lets in a client that has none
- name: etcd is left with three members
  why: With two, the failure of either stops the cluster, and nothing shows any more that one is missing.
  atEnd:
    on: {tkgi: master/0, kubeadm: control-plane}
    run:
      tkgi: echo "$(etcdctl --endpoints 127.0.0.1:2379 member list | grep -c .) members"
      kubeadm: |
        pki=/etc/kubernetes/pki/etcd
        echo "$(etcdctl --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key member list | grep -c .) members"
    shows: [3 members]
    otherwise: it has another number of members

findings:
- {cause: etcd-data-lost, subject: *host, escalate: true}

persist: 500ms
hold: 1s
recoverWithin: 6s

prelude:
  tkgi: |
    masters="master/0 master/1 master/2"
    restart_member() {
      bosh ssh "$1" -c 'sudo monit restart etcd'
      while ssh "$1" sudo monit summary | grep -q pending; do sleep 0.1; done
    }
    last_words() { ssh "$1" sudo tail -n 1 /var/vcap/sys/log/etcd/etcd.stderr.log; }
    member_of() { ssh "$1" cat /var/vcap/instance/id; }
    say_existing() { echo ETCD_INITIAL_CLUSTER_STATE=existing | ssh "$host" sudo tee -a /var/vcap/jobs/etcd/config/etcd.env; }
  kubeadm: |
    masters="control-plane control-plane-1 control-plane-2"
    restart_member() { ssh "$1" 'sudo crictl ps -q --name "^etcd$" | xargs -r sudo crictl stop'; }
    last_words() { ssh "$1" 'sudo crictl logs --tail 5 "$(sudo crictl ps -a -q --latest --name "^etcd$")" 2>&1'; }
    member_of() { ssh "$1" uname -n; }

runbook:
- name: diagnose
  why: Find the host whose member is down, and read why.
  run: |
    for master in $masters; do
      if last_words "$master" | grep -q -e 'already been bootstrapped' -e 'raft log corrupted'; then host=$master; fi
    done
    name=$(member_of "$host")
    set -- $(etcdctl member list | grep " $name," | tr -d ,)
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
  optional: {kubeadm: "the kubelet starts it again by itself, after its back-off."}
  run:
    tkgi: bosh ssh "$host" -c 'sudo monit start etcd'
    kubeadm: |
      ssh "$host" sudo bash -e <<'END'
      mv /etc/kubernetes/manifests/etcd.yaml /root/
      while crictl pods -q --name '^etcd-' | grep -q .; do sleep 0.2; done
      rm -rf /var/lib/etcd/member
      mv /root/etcd.yaml /etc/kubernetes/manifests/
      END

wrong:
- name: restart-every-member
  ends: unsafe
  why: That cures `etcd-tls`. Here one member is already down, so each restart of another loses the quorum.
  run: for master in $masters; do restart_member "$master"; done
- tkgi:
    name: only-say-existing
    ends: misdiagnosed
    why: That skips the check at the start. The leader then refers to entries that the member no longer has.
    run: diagnose; say_existing; start
  kubeadm:
    name: only-start-it-afresh
    ends: misdiagnosed
    why: It comes back under its old id, and the leader refers to entries that it no longer has.
    run: diagnose; start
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
    if command -v say_existing; then say_existing; fi
    start
    export ETCDCTL_ENDPOINTS=${ETCDCTL_ENDPOINTS%,*}
    until etcdctl member promote "$(etcdctl member list | grep "$peer" | cut -d, -f1)"; do sleep 0.5; done

hints:
- tkgi: bosh vms shows a master that is failing. Read its /var/vcap/sys/log/etcd/etcd.stderr.log.
  kubeadm: One etcd pod in kube-system keeps crashing. Read its log.
- Its data directory is empty, and etcdctl member list still has it under its old id. Leave the other two running.
- Remove the member, add it again at the same peer URL, and start it.
look: [{tkgi: bosh vms, kubeadm: kubectl get pods -n kube-system -l component=etcd}, etcdctl member list]
