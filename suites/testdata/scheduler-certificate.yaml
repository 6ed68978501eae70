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
- {name: restart, ends: not-recovered, run: ssh control-plane systemctl restart kube-scheduler}
