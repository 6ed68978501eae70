name: scheduler-certificate
summary: the scheduler's certificate has expired
needs: {workers: 1}
fault:
- inject: {fault: expire-control-plane-certificate, with: {certificate: scheduler.conf}}
signature: {on: control-plane, run: kubeadm certs check-expiration | grep scheduler, shows: [<invalid>]}
checks:
- {name: a new pod runs, pod: {}}
scope: {}
runbook:
- name: renew
  why: The scheduler reads its certificate as it starts.
  run: |
    address=$(kubectl get node control-plane -o jsonpath='{.status.addresses[0].address}')
    scp -r "$address:/etc/kubernetes" "worker-0:/root/backup"
    ssh -J worker-0 "$address" 'kubeadm certs renew all && crictl stop $(crictl ps -q --name kube-scheduler)'
wrong:
- {name: restart, ends: not-recovered, run: "ssh control-plane 'crictl stop $(crictl ps -q --name kube-scheduler)'"}
- {name: no-such-unit, ends: remediation-error, run: "ssh control-plane 'kubeadm certs renew all && systemctl restart kube-scheduler'"}
- name: delete-the-mirror-pod
  ends: not-recovered
  run: ssh control-plane kubeadm certs renew all; kubectl delete pod -n kube-system kube-scheduler-control-plane
