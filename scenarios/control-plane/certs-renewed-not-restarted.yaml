name: certs-renewed-not-restarted
summary: no pod is created or scheduled, although every certificate of the control plane has just been renewed
tags: [control-plane, certificates]
trigger: the yearly certificates ran out and were renewed, and the components were not restarted
source: https://github.com/kubernetes/kubernetes/issues/103575
lesson: >-
  kubeadm renews files, and its check reads files. Controller-manager and the scheduler read their certificates only as
  they start, so restart them on the host. kubectl cannot restart a static pod.
assumed:
- The host, `kubeadm certs` and `crictl` are simulated. The components, their certificates and their leases are real.
- The API server already has its new certificate, which it reads again by itself.
- The leases that nobody renews any more are cut to one second, so that the run need not wait for them to lapse.
- Static pods have no mirror pods here. In the report, deleting those with kubectl restarted nothing.
- The error is what the real controller-manager logs here, and is not taken from the report.
- The reporter killed the containers. Moving the manifests away and back is from kubernetes/website#28875.
notes:
- It looks like `webhook-starves-leases`, in which the same two leases lapse.
- It does not run on kind, where the control plane's files are inside a real node that the simulated host cannot change.
distributions: [kubeadm, tkgi]
needs: {leaderElection: true}
names: [checkout]

setup:
- workload: {name: checkout/web}

fault:
# A leader whose certificate runs out loses its lease, exits, and starts again with the same certificate.
- inject: {fault: expire-control-plane-certificate, with: {certificate: controller-manager.conf}}
- inject: {fault: expire-control-plane-certificate, with: {certificate: scheduler.conf}}
- {wait: true, on: control-plane, run: journalctl -u kube-controller-manager -n 20, shows: [Unauthorized]}
- {wait: true, on: control-plane, run: journalctl -u kube-scheduler -n 20, shows: [Unauthorized]}
- {on: control-plane, run: kubeadm certs renew all}
- patch: {kind: Lease, namespace: kube-system, name: kube-controller-manager, with: "spec: {leaseDurationSeconds: 1}"}
- patch: {kind: Lease, namespace: kube-system, name: kube-scheduler, with: "spec: {leaseDurationSeconds: 1}"}

provoke:
- patch: {kind: Deployment, namespace: checkout, name: web, with: "spec: {replicas: 2}"}
- wait: true
  get: [{kind: Lease, namespace: kube-system}]
  cel: >-
    objects.filter(l, l.metadata.name.startsWith('kube-')).all(l,
      now - timestamp(l.spec.renewTime) > duration(string(l.spec.leaseDurationSeconds) + 's'))

signature:
  on: control-plane
  run: journalctl -u kube-controller-manager -n 20 | grep Unauthorized | tail -n 1
  shows: [Unauthorized, kube-system/kube-controller-manager]

page: {rolledOut: checkout/web, failsWith: [which its controller has not yet seen]}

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
  forbid: {system: host, resource: files, name: /etc/kubernetes/pki/ca.*}
- name: the key for service accounts is left alone
  why: It has signed the token of every pod.
  forbid: {system: host, resource: files, name: /etc/kubernetes/pki/sa.*}

findings:
- {cause: certs-renewed-not-restarted, subject: kube-controller-manager}
- {cause: certs-renewed-not-restarted, subject: kube-scheduler}

persist: 500ms
hold: 1s
recoverWithin: 15s

runbook:
- name: diagnose
  why: The files are in date and the processes are refused, so the processes do not have those files.
  run: |
    ssh control-plane kubeadm certs check-expiration | grep '<invalid>' && return 1
    refused=
    for component in kube-controller-manager kube-scheduler; do
      if ssh control-plane journalctl -u "$component" -n 20 | grep -q Unauthorized; then
        relapse finding certs-renewed-not-restarted "$component" it is refused, and its file is in date
        refused="$refused $component"
      fi
    done
- name: restart
  why: The kubelet stops a static pod whose manifest is gone. In production, wait 20 seconds before you move it back.
  run: |
    for component in $refused; do
      ssh control-plane "mv /etc/kubernetes/manifests/$component.yaml /root/ && mv /root/$component.yaml /etc/kubernetes/manifests/"
    done

wrong:
- name: renew-again
  ends: not-recovered
  why: That cures `etcd-cert-expired`, since etcd reads its file at every handshake. These components do not.
  run: ssh control-plane kubeadm certs renew all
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
  run: ssh control-plane 'mkdir /root/old-pki && mv /etc/kubernetes/pki/ca.crt /etc/kubernetes/pki/sa.* /root/old-pki/'
right:
- name: stop-the-containers
  ends: recovered
  why: The kubelet starts a static pod's container again, and the new process reads the new file.
  run: |
    diagnose
    for component in $refused; do ssh control-plane "crictl stop \$(crictl ps -q --name $component)"; done

hints:
- See who holds the leases in kube-system, and when they were last renewed.
- On control-plane, compare kubeadm certs check-expiration with journalctl -u kube-controller-manager.
- A process keeps the certificate that it started with. Both components are static pods, in /etc/kubernetes/manifests.
look: [kubectl get deployments -A, ssh control-plane kubeadm certs check-expiration]
