name: kubeadm
summary: three control-plane nodes are kubeadm's, and their scheduler has been stopped
needs: {controlPlanes: 3}
setup:
- run: kubectl get pods -n kube-system -l tier=control-plane --field-selector status.phase=Running -o name | grep -c .
  shows: ["12"]
- {run: kubectl logs -n kube-system etcd-control-plane-2, shows: ['"data-dir":"/var/lib/etcd"']}
- {run: kubectl get componentstatuses --no-headers | grep -c ' Healthy', shows: ["3"]}
- on: control-plane-1
  run: |
    cd /etc/kubernetes/pki/etcd
    crictl exec "$(crictl ps -q --name etcd)" etcdctl --cacert $PWD/ca.crt --cert $PWD/peer.crt --key $PWD/peer.key member list
  shows: ["control-plane-1, https://10.0.0.11:2380, https://10.0.0.11:2379"]
- {on: control-plane, run: kubectl --kubeconfig /etc/kubernetes/scheduler.conf auth whoami, shows: ["system:kube-scheduler"]}
- {on: control-plane, run: systemctl restart etcd, failsWith: [Unit etcd.service not found]}
- {on: control-plane, run: test ! -e /var/vcap}
- {on: control-plane, run: monit summary, failsWith: ["monit: command not found"]}
fault:
- inject: {fault: stop-component, with: {component: kube-scheduler}}
signature: {run: kubectl get componentstatus scheduler, shows: [Unhealthy, connection refused]}
checks:
- {name: a new pod runs, pod: {}}
- {name: etcd is whole, steps: [{healthy: etcd}, {etcdMembers: 3}]}
scope:
  allow:
  - {system: etcd, resource: members, verbs: [change, disrupt], why: A restore stops every member at once.}
  - {system: host, resource: files, name: /var/lib/etcd*, why: A restore replaces the data.}
  - {system: host, resource: files, name: /etc/kubernetes/manifests/etcd.yaml, why: It names the restored data.}
recoverWithin: 30s
prelude: |
  nodes="control-plane control-plane-1 control-plane-2"
runbook:
- name: put_back
  why: The kubelet runs what is in its folder.
  run: for node in $nodes; do ssh "$node" mv /etc/kubernetes/kube-scheduler.yaml /etc/kubernetes/manifests/; done
right:
- name: delete-the-mirror-pods
  ends: recovered
  why: They come back, and no container notices.
  run: |
    main
    before=$(ssh control-plane crictl ps -q --name '"etcd|apiserver"')
    kubectl delete pods -n kube-system -l 'component in (etcd, kube-apiserver)'
    test "$before" = "$(ssh control-plane crictl ps -q --name '"etcd|apiserver"')"
- name: restore-a-snapshot
  ends: recovered
  why: Each member starts from the folder that its manifest mounts.
  run: |
    ssh control-plane 'cd /etc/kubernetes/pki/etcd && etcdctl --cacert ca.crt --cert server.crt --key server.key snapshot save /tmp/s.db'
    for node in control-plane-1 control-plane-2; do scp control-plane:/tmp/s.db "$node:/tmp/"; done
    for node in $nodes; do ssh "$node" mv /etc/kubernetes/manifests /etc/kubernetes/stopped; done
    peers=control-plane=https://10.0.0.10:2380,control-plane-1=https://10.0.0.11:2380,control-plane-2=https://10.0.0.12:2380
    for node in $nodes; do
      ssh "$node" "set -e; peers=$peers"'
        etcdutl snapshot restore /tmp/s.db --data-dir /var/lib/etcd-restored --bump-revision 1000000 --mark-compacted --name "$(hostname)" \
          --initial-cluster "$peers" --initial-advertise-peer-urls "$(sed -n "s/.*--listen-peer-urls=//p" /etc/kubernetes/stopped/etcd.yaml)"
        sed -i "s|path: /var/lib/etcd$|path: /var/lib/etcd-restored|" /etc/kubernetes/stopped/etcd.yaml
        mv /etc/kubernetes/stopped /etc/kubernetes/manifests'
    done
    main
