name: tkgi
summary: the masters are BOSH's, and their scheduler has an expired certificate in memory
distributions: [tkgi]
setup:
- {on: master/1, run: test ! -e /etc/kubernetes}
- {on: master/1, run: kubeadm certs renew all, failsWith: ["kubeadm: command not found"]}
- {on: master/1, run: systemctl restart kube-scheduler, failsWith: [Unit kube-scheduler.service not found]}
- {on: master/2, run: grep -c /var/vcap/jobs/kube-apiserver/config/ /var/vcap/jobs/kube-apiserver/config/bpm.yml}
- {on: master/2, run: etcdctl member list, shows: ["https://master-0.etcd.cfcr.internal:2380"]}
- {run: 'test -z "$(kubectl get pods -n kube-system -o name)"'}
fault:
- inject: {fault: expire-control-plane-certificate, with: {certificate: scheduler.conf}}
- inject: {fault: renew-control-plane-certificate, with: {certificate: scheduler.conf}}
signature: {on: master/2, run: tail -n 5 /var/vcap/sys/log/kube-scheduler/kube-scheduler.stderr.log, shows: [Unauthorized]}
checks:
- {name: a new pod runs, pod: {}}
- {name: every job runs, healthy: bosh}
scope: {}
runbook:
- name: restart
  why: One replica with the new certificate is enough to lead.
  run: ssh master/1 sudo monit restart kube-scheduler
right:
- name: recreate
  ends: recovered
  why: A new VM has the jobs' files again.
  run: bosh -n recreate master/1
