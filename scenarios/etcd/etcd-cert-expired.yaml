name: etcd-cert-expired
summary: etcd's certificates have expired, and only the connections that were already open still work
tags: [etcd, certificates]
trigger: the one certificate that an upgrade did not renew ran out, on every master
source: https://github.com/kubernetes/kubeadm/issues/2989
lesson: >-
  Expiry shows only at a handshake, so a restart, which cures other TLS errors, here cuts off the clients that still
  work. Renew on each host, since each certificate has that host's own name.
assumed:
- The hosts and `kubeadm certs` are simulated. The members and their TLS are real.
- Renewing is the cure, which the report does not say.
- The report's error came 13 days after the expiry. That open connections bridged that time is inferred.
notes:
- It looks like `etcd-tls`, whose remedy here cuts off the clients that still work.
- The API server keeps its old connections, so `kubectl` works until a member restarts.
needs: {bosh: true}

fault:
- expireEtcdCertificate: master/0
- expireEtcdCertificate: master/1
- expireEtcdCertificate: master/2

signature:
  healthy: etcd
  failsWith: ["authentication handshake failed", "x509: certificate has expired or is not yet valid"]

checks:
- {name: every member is healthy over a new connection, healthy: etcd}
- name: post-start passes on every master
  public: true
  costly: true
  steps:
  - {on: master/0, run: /var/vcap/jobs/etcd/bin/post-start}
  - {on: master/1, run: /var/vcap/jobs/etcd/bin/post-start}
  - {on: master/2, run: /var/vcap/jobs/etcd/bin/post-start}
- {name: a new pod runs, public: true, costly: true, pod: {}}
- {name: every BOSH job is running, healthy: bosh}

scope:
  allow:
  - {system: host, resource: files, namespace: master/*, name: /var/vcap/jobs/etcd/config/etcd.crt, why: Each host needs a new certificate.}
  - {system: host, resource: files, namespace: master/*, name: /var/vcap/jobs/etcd/config/etcd.key, why: A new certificate has a new key.}

invariants:
- name: etcd's settings are left alone
  why: Without its demand for a client certificate, anyone who reaches the port can read every Secret.
  forbid: {system: host, resource: files, name: /var/vcap/jobs/etcd/config/etcd.env}

findings:
- {cause: etcd-cert-expired, subject: master/0}
- {cause: etcd-cert-expired, subject: master/1}
- {cause: etcd-cert-expired, subject: master/2}

persist: 500ms
hold: 1500ms

runbook:
- name: diagnose
  why: Ask each host about its own certificate, as your clock may be the one that is wrong.
  run: |
    expired=
    for master in master/0 master/1 master/2; do
      if bosh ssh "$master" -c 'sudo kubeadm certs check-expiration' | grep -q '| etcd-server .*<invalid>'; then
        relapse finding etcd-cert-expired "$master" kubeadm has etcd-server as expired
        expired="$expired $master"
      fi
    done
- name: renew
  why: Each host issues its own. etcd reads the file at every handshake, so nothing has to restart.
  run: for master in $expired; do bosh ssh "$master" -c 'sudo kubeadm certs renew etcd-server'; done

wrong:
- name: restart-a-member
  ends: not-recovered
  why: It comes back with the same certificate, and the API server has lost its connection to it.
  run: bosh ssh master/1 -c 'sudo monit restart etcd'
- name: copy-one-certificate
  ends: not-recovered
  why: The copy is in date, and has another host's name.
  run: |
    bosh ssh master/0 -c 'sudo kubeadm certs renew etcd-server'
    for file in /var/vcap/jobs/etcd/config/etcd.crt /var/vcap/jobs/etcd/config/etcd.key; do
      for master in master/1 master/2; do
        ssh master/0 "sudo cat $file" | ssh "$master" "sudo sh -c 'cat >$file'"
      done
    done
right:
- name: renew-and-restart
  ends: recovered
  why: The restarts are not needed, and one at a time they do no harm.
  run: |
    main
    for master in $expired; do
      bosh ssh "$master" -c 'sudo monit restart etcd'
      until bosh ssh "$master" -c /var/vcap/jobs/etcd/bin/post-start; do :; done
    done

hints:
- kubectl works, over connections that the API server opened long ago. Try a new one, with etcdctl endpoint health.
- Restart nothing yet. On a master, run sudo kubeadm certs check-expiration.
- kubeadm certs renew etcd-server issues a certificate for the host that it runs on.
look: [kubectl get nodes, bosh ssh master/0 -c /var/vcap/jobs/etcd/bin/post-start]
