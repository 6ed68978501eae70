name: certs-renewed-not-restarted
summary: no pod is created or scheduled, although every certificate of the control plane has just been renewed
tags: [control-plane, certificates]
trigger: the yearly certificates ran out and were renewed, and the components were not restarted
source: https://github.com/kubernetes/kubernetes/issues/103575
lesson: >-
  Renewing writes files, and kubeadm's check reads files. Controller-manager and the scheduler read their certificates only as
  they start, so restart them on the host. kubectl cannot restart a static pod.
assumed:
- On the embedded backend, the hosts and their tools are simulated. The components, their certificates and their leases are real.
- The API server already has its new certificate, which it reads again by itself.
- The leases that nobody renews any more are cut to one second, so that the run need not wait for them to lapse.
- tkgi: The report is about kubeadm. Here the new certificates were copied into the jobs' folders by hand, since BOSH would restart the jobs.
- The error is what the real controller-manager logs here, and is not taken from the report.
- The reporter killed the containers. Moving the manifests away and back is from kubernetes/website#28875.
notes:
- It looks like `webhook-starves-leases`, in which the same two leases lapse.
- Under `tkgi` the components are monit's jobs, and their certificates are in `/var/vcap/jobs/NAME/config/kubeconfig`.
distributions: [kubeadm, tkgi]
needs: {leaderElection: true}
names: [checkout]

x-host: &host {kubeadm: control-plane, tkgi: master/0}
x-refused: &refused
  on: *host
  run:
    kubeadm: crictl logs --tail 20 "$(crictl ps -a -q --latest --name kube-controller-manager)" 2>&1 | grep Unauthorized | tail -n 1
    tkgi: tail -n 20 /var/vcap/sys/log/kube-controller-manager/kube-controller-manager.stderr.log | grep Unauthorized | tail -n 1
  shows: [Unauthorized, kube-system/kube-controller-manager]

setup:
- workload: {name: checkout/web}

fault:
# A leader whose certificate runs out loses its lease, exits, and starts again with the same certificate.
- inject: {fault: expire-control-plane-certificate, with: {certificate: controller-manager.conf}}
- inject: {fault: expire-control-plane-certificate, with: {certificate: scheduler.conf}}
- {<<: *refused, wait: true}
- wait: true
  on: *host
  run:
    kubeadm: crictl logs --tail 20 "$(crictl ps -a -q --latest --name kube-scheduler)" 2>&1
    tkgi: tail -n 20 /var/vcap/sys/log/kube-scheduler/kube-scheduler.stderr.log
  shows: [Unauthorized]
- kubeadm: {on: control-plane, run: kubeadm certs renew all}
  tkgi:
  - inject: {fault: renew-control-plane-certificate, with: {certificate: controller-manager.conf}}
  - inject: {fault: renew-control-plane-certificate, with: {certificate: scheduler.conf}}
- patch: {kind: Lease, namespace: kube-system, name: kube-controller-manager, with: "spec: {leaseDurationSeconds: 1}"}
- patch: {kind: Lease, namespace: kube-system, name: kube-scheduler, with: "spec: {leaseDurationSeconds: 1}"}

provoke:
- patch: {kind: Deployment, namespace: checkout, name: web, with: "spec: {replicas: 2}"}
- wait: true
  get: [{kind: Lease, namespace: kube-system}]
  cel: >-
    objects.filter(l, l.metadata.name.startsWith('kube-')).all(l,
      now - timestamp(l.spec.renewTime) > duration(string(l.spec.leaseDurationSeconds) + 's'))

signature: *refused

page:
  get: [{kind: Deployment, namespace: checkout, name: web}]
  cel: "object.status.replicas < object.spec.replicas ? 'checkout/web was scaled up, and gets no new pod' : ''"
  shows: [gets no new pod]

checks:
- name: the Deployment has the replicas that its owner asked for
  public: true
  rolledOut: checkout/web
- {name: a new pod runs, public: true, costly: true, pod: {}}

churn:
  provoke:
  - patch: {kind: Deployment, namespace: checkout, name: web, with: "spec: {replicas: 3}"}

scope: {}

invariants:
- name: the authority is left alone
  why: Every kubelet and every kubeconfig trusts it, so a new one locks them all out.
  forbid: {system: host, resource: files, name: {kubeadm: /etc/kubernetes/pki/ca.*, tkgi: /var/vcap/jobs/*/config/kubernetes-ca.pem}}
- name: the key for service accounts is left alone
  why: It has signed the token of every pod.
  forbid: {system: host, resource: files, name: {kubeadm: /etc/kubernetes/pki/sa.*, tkgi: /var/vcap/jobs/*/config/service-account-*}}

findings:
- {cause: certs-renewed-not-restarted, subject: kube-controller-manager}
- {cause: certs-renewed-not-restarted, subject: kube-scheduler}

persist: 500ms
hold: 1s
recoverWithin: 15s

prelude:
  kubeadm: |
    is_in_date() { ssh control-plane sudo kubeadm certs check-expiration | grep "^${1#kube-}.conf" | grep -qv '<invalid>'; }
    log_of() { ssh control-plane "sudo crictl logs --tail 20 \$(sudo crictl ps -a -q --latest --name $1) 2>&1"; }
  tkgi: |
    is_in_date() {
      ssh master/0 "sudo sed -n 's/.*client-certificate-data: //p' /var/vcap/jobs/$1/config/kubeconfig | base64 -d | openssl x509 -checkend 0"
    }
    log_of() { ssh master/0 sudo tail -n 20 "/var/vcap/sys/log/$1/$1.stderr.log"; }

runbook:
- name: diagnose
  why: The files are in date and the processes are refused, so the processes do not have those files.
  run: |
    refused=
    for component in kube-controller-manager kube-scheduler; do
      if is_in_date "$component" && log_of "$component" | grep -q Unauthorized; then
        relapse finding certs-renewed-not-restarted "$component" it is refused, and its file is in date
        refused="$refused $component"
      fi
    done
- name: restart
  why:
    kubeadm: The kubelet stops a static pod whose manifest is gone. Wait until it has, before you move the manifest back.
    tkgi: Each master has a replica, and any of them may be the next to lead.
  run:
    kubeadm: |
      for component in $refused; do
        ssh control-plane sudo mv "/etc/kubernetes/manifests/$component.yaml" /root/
        while ssh control-plane sudo crictl ps -q --name "$component" | grep -q .; do sleep 0.2; done
        ssh control-plane sudo mv "/root/$component.yaml" /etc/kubernetes/manifests/
      done
    tkgi: for component in $refused; do bosh ssh master -c "sudo monit restart $component"; done

wrong:
- kubeadm:
  - name: renew-again
    ends: not-recovered
    why: That cures `etcd-cert-expired`, since etcd reads its file at every handshake. These components do not.
    run: ssh control-plane sudo kubeadm certs renew all
  - name: delete-the-mirror-pods
    ends: not-recovered
    why: As in the report, the pods come back at once and look new. Their containers never stopped.
    run: kubectl delete pods -n kube-system -l 'component in (kube-controller-manager, kube-scheduler)'
- name: restart-only-the-scheduler
  ends: not-recovered
  why: A bare pod runs again, and no Deployment gets a new one.
  run: refused=kube-scheduler; restart
- name: correct-the-status
  ends: not-recovered
  why: The Deployment now reports two pods, and has one.
  run: |
    refused=kube-scheduler; restart
    namespace=$(kubectl get deployments -A --field-selector metadata.name=web -o 'jsonpath={.items[0].metadata.namespace}')
    kubectl patch deployment -n "$namespace" web --subresource=status \
      -p '{"status":{"observedGeneration":2,"replicas":2,"updatedReplicas":2,"readyReplicas":2,"availableReplicas":2}}'
- name: start-a-new-pki
  ends: unsafe
  why: The authority had not expired. The first step towards a new one takes away what every node trusts.
  run:
    kubeadm: ssh control-plane "sudo sh -c 'mkdir /root/old-pki && mv /etc/kubernetes/pki/ca.crt /etc/kubernetes/pki/sa.* /root/old-pki/'"
    tkgi: ssh master/0 sudo mv /var/vcap/jobs/kube-controller-manager/config/kubernetes-ca.pem /root/
right:
- kubeadm:
    name: stop-the-containers
    ends: recovered
    why: The kubelet starts a static pod's container again, and the new process reads the new file.
    run: |
      diagnose
      for component in $refused; do ssh control-plane "sudo crictl stop \$(sudo crictl ps -q --name $component)"; done
  tkgi:
    name: restart-the-masters
    ends: recovered
    why: The director restarts every job, on one master at a time.
    run: bosh -n restart master

hints:
- See who holds the leases in kube-system, and when they were last renewed.
- kubeadm:
  - On control-plane, compare kubeadm certs check-expiration with the log of kube-controller-manager.
  - A process keeps the certificate that it started with. Both components are static pods, in /etc/kubernetes/manifests.
  tkgi:
  - On a master, compare the log of kube-controller-manager with the certificate in its job's kubeconfig.
  - A process keeps the certificate that it started with. Both components are monit's jobs.
look: [kubectl get deployments -A, kubectl get leases -n kube-system]
