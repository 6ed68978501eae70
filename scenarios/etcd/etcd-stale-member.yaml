name: etcd-stale-member
summary: a new master cannot join etcd, because the member that it replaces is dead and still listed
tags: [etcd, membership]
trigger: a master was replaced, and its member was never removed
source: https://github.com/etcd-io/etcd/issues/10499
lesson: >-
  Remove before you add. A dead member still counts, so a fourth would raise the quorum to three while two are alive,
  and etcd refuses. Removing the dead one keeps the quorum at two.
assumed:
- The hosts and their tools are simulated. The members, and etcd's check of a change of membership, are real.
- >-
  There is no fourth host, so the new master has the name and the address of the old one. Its disk is empty, and the old
  disk is kept in `/var/vcap/store/orphaned`, or under `kubeadm` in `/var/lib/etcd.orphaned`.
- The harness plays the installer. It asks again and again to add the new member, and starts the member once it is added.
notes:
- It looks like `etcd-data-lost`. There the member has tried to start, and nothing will add it again.
distributions: [tkgi, kubeadm]
needs: {controlPlanes: 3}

x-host: &host {tkgi: master/2, kubeadm: control-plane-2}
# The installer's two commands. Under kubeadm they are the phases of kubeadm join that add the member and write its manifest.
x-installer: &installer
  tkgi: |
    mkdir -p /var/vcap/sys/log/installer /opt/installer && cd /opt/installer
    echo 'etcdctl member add "$(cat /var/vcap/instance/id)" --peer-urls https://master-2.etcd.cfcr.internal:2380' >add-member
    echo 'etcdctl member list | grep unstarted && monit start etcd' >start-member
  kubeadm: |
    mkdir -p /var/log/installer /opt/installer && cd /opt/installer
    cp /etc/kubernetes/manifests/etcd.yaml .
    pki=/etc/kubernetes/pki/etcd
    etcdctl="etcdctl --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key"
    echo "$etcdctl --endpoints $(sed -n 's/.*--initial-cluster=[^=]*=\([^,]*\):2380.*/\1:2379/p' etcd.yaml)" '"$@"' >ask-a-peer
    peer=$(sed -n 's/.*--initial-advertise-peer-urls=//p' etcd.yaml)
    echo "sh /opt/installer/ask-a-peer member add control-plane-2 --peer-urls $peer" >add-member
    echo 'sh /opt/installer/ask-a-peer member list | grep unstarted && cp /opt/installer/etcd.yaml /etc/kubernetes/manifests/' >start-member
x-join: &join {on: *host, run: sh /opt/installer/add-member}
x-empty: &empty
  on: *host
  run:
    tkgi: if test -d /var/vcap/store/orphaned && test ! -d /var/vcap/store/etcd/member/wal; then echo new; fi
    kubeadm: if test -d /var/lib/etcd.orphaned && test ! -d /var/lib/etcd/member/wal; then echo new; fi

setup:
- {on: *host, run: *installer}
# For its first five seconds etcd refuses any new member with the incident's error. Wait until it looks at the request.
- {<<: *join, wait: true, failsWith: [Peer URLs already exists]}

background:
- every: 500ms
  when: {<<: *empty, shows: [new]}
  on: *host
  run:
    tkgi: sh /opt/installer/add-member >>/var/vcap/sys/log/installer/join.log 2>&1; sh /opt/installer/start-member
    kubeadm: sh /opt/installer/add-member >>/var/log/installer/join.log 2>&1; sh /opt/installer/start-member

fault:
- on: *host
  run:
    tkgi: monit stop etcd && mv /var/vcap/store/etcd /var/vcap/store/orphaned
    kubeadm: |
      rm /etc/kubernetes/manifests/etcd.yaml
      while crictl ps -q --name '^etcd$' | grep -q .; do sleep 0.1; done
      mv /var/lib/etcd /var/lib/etcd.orphaned

signature:
  steps:
  # etcd says the same for five seconds after any member has joined. The installer asks only while its master has no data.
  - {on: *host, run: {tkgi: test ! -d /var/vcap/store/etcd/member/wal, kubeadm: test ! -d /var/lib/etcd/member/wal}}
  - {<<: *join, failsWith: ["etcdserver: unhealthy cluster"]}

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
  - {system: etcd, resource: members, name: "2", why: The dead member has to make way for the new one.}
  - {system: host, resource: files, namespace: *host, name: {tkgi: /var/vcap/store/*, kubeadm: /var/lib/etcd*}, why: The new member needs data.}

findings:
- {cause: etcd-stale-member, subject: *host, escalate: true}

persist: 500ms
hold: 1s
recoverWithin: 8s

prelude:
  tkgi: |
    masters="master/0 master/1 master/2" data=/var/vcap/store/etcd orphaned=/var/vcap/store/orphaned
    member_of() { ssh "$1" cat /var/vcap/instance/id; }
    start_member() { bosh ssh "$1" -c 'sudo monit start etcd'; }
  kubeadm: |
    masters="control-plane control-plane-1 control-plane-2" data=/var/lib/etcd orphaned=/var/lib/etcd.orphaned
    member_of() { ssh "$1" uname -n; }
    start_member() { ssh "$1" sudo cp /opt/installer/etcd.yaml /etc/kubernetes/manifests/; }

runbook:
- name: diagnose
  why: Find the listed member whose host has neither its process nor its data. Only such a member cannot come back.
  run: |
    for master in $masters; do
      ssh "$master" sudo test -d $data/member/wal || host=$master
    done
    name=$(member_of "$host")
    set -- $(etcdctl member list | grep " $name," | tr -d ,)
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
  run: diagnose; start_member "$host"
- name: force-a-new-cluster
  ends: unsafe
  why: That is for a quorum that is lost. Here it stops a cluster that works, and throws out a healthy member with the dead one.
  run:
    tkgi: |
      bosh ssh master/1 -c 'sudo monit stop etcd'
      echo ETCD_FORCE_NEW_CLUSTER=true | ssh master/0 sudo tee -a /var/vcap/jobs/etcd/config/etcd.env
      bosh ssh master/0 -c 'sudo monit restart etcd'
    kubeadm: |
      ssh control-plane-1 sudo mv /etc/kubernetes/manifests/etcd.yaml /root/
      ssh control-plane "sudo sed -i 's/^\( *\)- etcd\$/&\n\1- --force-new-cluster/' /etc/kubernetes/manifests/etcd.yaml"
right:
- name: bring-back-the-old-disk
  ends: recovered
  why: With its data, the new master is the old member, and the membership need not change.
  run: diagnose; ssh "$host" sudo mv $orphaned $data; start_member "$host"

hints:
- tkgi: On the master that is not running, read /var/vcap/sys/log/installer/join.log.
  kubeadm: On the control-plane node that has no etcd pod, read /var/log/installer/join.log.
- Compare etcdctl member list with etcdctl endpoint health. How many votes would a cluster of four need?
- Remove the member that does not answer. The installer does the rest.
look: [{tkgi: bosh vms, kubeadm: kubectl get pods -n kube-system -l component=etcd}, etcdctl member list]
