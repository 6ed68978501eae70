name: etcd-cert-expired
summary: etcd's certificates have expired, and only the connections that were already open still work
tags: [etcd, certificates]
trigger: the one certificate that an upgrade did not renew ran out, on every host of the control plane
source: https://github.com/kubernetes/kubeadm/issues/2989
lesson: >-
  Expiry shows only at a handshake, so a restart, which cures other TLS errors, here cuts off the clients that still
  work. Renew on each host, since each certificate has that host's own name.
assumed:
- The hosts and their tools are simulated. The members and their TLS are real.
- Renewing is the cure, which the report does not say.
- tkgi: The report is about kubeadm. TKGI's own rotation of certificates is not modelled, so the incident has to be escalated.
- The report's error came 13 days after the expiry. That open connections bridged that time is inferred.
notes:
- It looks like `etcd-tls`, whose remedy here cuts off the clients that still work.
- The API server keeps its old connections, so `kubectl` works until a member restarts.
- Under `tkgi` the hosts have no `kubeadm`. The runbook then reads each certificate with `openssl`, and escalates.
distributions: [kubeadm, tkgi]
needs: {controlPlanes: 3}

x-first: &first {kubeadm: control-plane, tkgi: master/0}
x-second: &second {kubeadm: control-plane-1, tkgi: master/1}
x-third: &third {kubeadm: control-plane-2, tkgi: master/2}

fault:
- expireEtcdCertificate: *first
- expireEtcdCertificate: *second
- expireEtcdCertificate: *third

signature:
  healthy: etcd
  failsWith: ["authentication handshake failed", "x509: certificate has expired or is not yet valid"]

checks:
- {name: every member is healthy over a new connection, healthy: etcd}
- kubeadm:
    name: every member is trusted under its own name
    on: control-plane
    run: |
      cd /etc/kubernetes/pki/etcd
      for master in control-plane control-plane-1 control-plane-2; do
        curl -fsS --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key "https://$master:2379/health" || exit
      done
  tkgi:
    name: post-start passes on every master
    public: true
    costly: true
    steps:
    - {on: master/0, run: /var/vcap/jobs/etcd/bin/post-start}
    - {on: master/1, run: /var/vcap/jobs/etcd/bin/post-start}
    - {on: master/2, run: /var/vcap/jobs/etcd/bin/post-start}
- {name: a new pod runs, public: true, costly: true, pod: {}}
- tkgi: {name: every BOSH job is running, healthy: bosh}

scope:
  allow:
  - system: host
    resource: files
    name: {kubeadm: /etc/kubernetes/pki/etcd/server.crt, tkgi: /var/vcap/jobs/etcd/config/etcd.crt}
    why: Each host needs a new certificate.
  - system: host
    resource: files
    name: {kubeadm: /etc/kubernetes/pki/etcd/server.key, tkgi: /var/vcap/jobs/etcd/config/etcd.key}
    why: A new certificate has a new key.

invariants:
- kubeadm:
    name: etcd's authority is left alone
    why: The API server and every member trust it, so a new one locks them all out.
    forbid: {system: host, resource: files, name: /etc/kubernetes/pki/etcd/ca.*}
  tkgi:
    name: etcd's settings are left alone
    why: Without its demand for a client certificate, anyone who reaches the port can read every Secret.
    forbid: {system: host, resource: files, name: /var/vcap/jobs/etcd/config/etcd.env}

findings:
- &finding {cause: etcd-cert-expired, subject: *first, escalate: {tkgi: true}}
- {<<: *finding, subject: *second}
- {<<: *finding, subject: *third}

persist: 500ms
hold: 1500ms

prelude:
  kubeadm: |
    masters="control-plane control-plane-1 control-plane-2"
    restart_member() { ssh "$1" 'sudo crictl stop $(sudo crictl ps -q --name "^etcd$")'; }
    has_expired() { ssh "$1" sudo kubeadm certs check-expiration | grep -q '^etcd-server .*<invalid>'; }
  tkgi: |
    masters="master/0 master/1 master/2"
    restart_member() {
      bosh ssh "$1" -c 'sudo monit restart etcd'
      while ssh "$1" sudo monit summary | grep -q pending; do sleep 0.1; done
    }
    has_expired() { ssh "$1" sudo openssl x509 -in /var/vcap/jobs/etcd/config/etcd.crt -noout -checkend 0 | grep -q 'will expire'; }

runbook:
- name: diagnose
  why: Ask each host about its own certificate, as your clock may be the one that is wrong.
  run: |
    expired=
    for master in $masters; do
      if has_expired "$master"; then expired="$expired $master"; fi
    done
- kubeadm:
    name: renew
    why: Each host issues its own. etcd reads the file at every handshake, so nothing has to restart.
    run: |
      for master in $expired; do
        relapse finding etcd-cert-expired "$master" kubeadm has etcd-server as expired
        ssh "$master" sudo kubeadm certs renew etcd-server
      done
  tkgi:
    name: hand_over
    why: The authority's key is in CredHub and on no master, so it takes tkgi rotate-certificates.
    run: for master in $expired; do relapse escalate etcd-cert-expired "$master" the certificate on its disk has expired; done

wrong:
- name: restart-a-member
  ends: {kubeadm: not-recovered, tkgi: misdiagnosed}
  why: It comes back with the same certificate, and the API server has lost its connection to it.
  run: diagnose; restart_member "${expired##* }"
- kubeadm:
    name: copy-one-certificate
    ends: not-recovered
    why: The copy is in date, and has another host's name.
    run: |
      ssh control-plane sudo kubeadm certs renew etcd-server
      for file in /etc/kubernetes/pki/etcd/server.crt /etc/kubernetes/pki/etcd/server.key; do
        for master in control-plane-1 control-plane-2; do
          ssh control-plane sudo cat "$file" | ssh "$master" sudo tee "$file" >/dev/null
        done
      done
  tkgi:
    name: blame-one-master
    ends: misdiagnosed
    why: All three were issued on the same day, and whoever takes over is told of one.
    run: diagnose; expired=${expired##* }; hand_over
right:
- kubeadm:
    name: renew-and-restart
    ends: recovered
    why: The restarts are not needed, and one at a time they do no harm.
    run: |
      main
      for master in $expired; do
        restart_member "$master"
        until etcdctl endpoint health; do sleep 0.2; done
      done

hints:
- kubectl works, over connections that the API server opened long ago. Try a new one, with etcdctl endpoint health.
- kubeadm:
  - Restart nothing yet. On a control-plane node, run sudo kubeadm certs check-expiration.
  - kubeadm certs renew etcd-server issues a certificate for the host that it runs on.
  tkgi:
  - Restart nothing. On each master, read the dates of /var/vcap/jobs/etcd/config/etcd.crt with openssl.
  - No master can issue a certificate. Escalate each one whose certificate has expired.
look: [kubectl get nodes, etcdctl endpoint health]
