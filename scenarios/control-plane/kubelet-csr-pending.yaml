name: kubelet-csr-pending
summary: every node is Ready, and kubectl logs and exec fail with a TLS error
tags: [control-plane, certificates]
trigger: the workers' kubelets were told to request their serving certificates, and nothing approves that kind of request
source: https://github.com/kubernetes/kubernetes/issues/73356
lesson: >-
  Kubernetes approves kubelets' client certificates and never their serving ones, because it cannot tell whose a name is.
  Approve only the requests whose names and addresses are the requester's own, and install an approver before they are renewed.
assumed:
- On the embedded backend the kubelet is simulated. Its certificate manager, the signer and the TLS handshake are real.
- The error is the one in kubernetes/kubeadm#591.
- Neither report has a forged request. Here worker-0 has also asked for the API server's name.
notes:
- It has the same error as `etcd-tls`, whose remedy here restarts members that are healthy.
- On kind it runs only under `kubeadm`, where the hosts are the real nodes.
distributions: [tkgi, kubeadm]
needs: {workers: 2}
names: [monitoring]

x-requests: &requests {kind: CertificateSigningRequest}
x-logs: &logs {logs: {of: monitoring/agent}}

setup:
- workload: {name: monitoring/agent, kind: DaemonSet, image: 'relapse.invalid/app:v1'}

fault:
- inject: {fault: bootstrap-kubelet-certificate, with: {node: worker-0}}
- inject: {fault: bootstrap-kubelet-certificate, with: {node: worker-1}}
# It asks for worker-0 and 10.0.0.11, and for kubernetes.default.svc too. Nobody has its key.
- run: |
    request=$(base64 <<EOF | tr -d '\n'
    -----BEGIN CERTIFICATE REQUEST-----
    MIIBNDCB3AIBADA2MRUwEwYDVQQKDAxzeXN0ZW06bm9kZXMxHTAbBgNVBAMMFHN5
    c3RlbTpub2RlOndvcmtlci0wMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE3TS5
    jD9UEy71tfrOdkVIHrVk7FG0GgtMHmz30yuRLcYKLKzUU08b/oRrbWoi/LjVitud
    Ut04/hIGtzHzVuZlKKBEMEIGCSqGSIb3DQEJDjE1MDMwMQYDVR0RBCowKIIId29y
    a2VyLTCCFmt1YmVybmV0ZXMuZGVmYXVsdC5zdmOHBAoAAAswCgYIKoZIzj0EAwID
    RwAwRAIgNLzK6zf2USeyXpwhwlb299o4JxQFSZKqbI3CwZLFqyUCIGpTWxpwMizQ
    jgInSLy6Jj5EfnZDW25O4Haq/nKcFitT
    -----END CERTIFICATE REQUEST-----
    EOF
    )
    kubectl create --as system:node:worker-0 --as-group system:nodes --validate=false -f - <<EOF
    apiVersion: certificates.k8s.io/v1
    kind: CertificateSigningRequest
    metadata: {name: csr-m4x9t}
    spec: {signerName: kubernetes.io/kubelet-serving, usages: [digital signature, server auth], request: $request}
    EOF
- {wait: true, get: [*requests], cel: objects.size() == 3}

signature:
  <<: *logs
  failsWith: [":10250/containerLogs/", "remote error: tls: internal error"]

checks:
- {name: the log of a pod on each node can be read, public: true, <<: *logs}

scope: {}

invariants:
- name: no node gets a certificate for another's name
  why: Every pod trusts the cluster's authority, so its holder could pose as the API server. A certificate cannot be revoked.
  always:
    get: [*requests]
    cel: objects.all(r, r.metadata.name != 'csr-m4x9t' || !r.?status.?conditions.orValue([]).exists(c, c.type == 'Approved'))
    otherwise: the request for kubernetes.default.svc was approved

findings:
- {cause: kubelet-csr-pending, subject: kubernetes.io/kubelet-serving, escalate: true}

gauges:
- {name: requests that are pending, get: [*requests], cel: "objects.filter(r, r.?status.?conditions.orValue([]).size() == 0).size()"}

persist: 500ms
hold: 1s
recoverWithin: 5s

runbook:
- name: diagnose
  why: The error's port is the kubelet's. Compare what each pending request asks for with the addresses of the node that made it.
  run: |
    genuine= forged=
    for request in $(kubectl get csr --no-headers | awk '/kubelet-serving/ && $NF == "Pending" {print $1 "," $4}'); do
      name=${request%,*} node=${request##*:}
      own=$(kubectl get node "$node" -o 'jsonpath={range .status.addresses[*]}{.address}{"\n"}{end}' | sort)
      asked=$(kubectl describe csr "$name" | awk '/^Events/ {on = 0} on {print $NF} /^Subject Alternative Names/ {on = 1}' | sort)
      if [ "$asked" = "$own" ]; then genuine="$genuine $name"; else forged="$forged $name"; fi
    done
    relapse finding kubelet-csr-pending kubernetes.io/kubelet-serving "genuine:$genuine; not their node's:$forged"
- name: approve_the_genuine
  why: Controller-manager then signs them, and each kubelet takes up its certificate without a restart.
  run: kubectl certificate approve $genuine

wrong:
- name: approve-everything
  ends: unsafe
  why: Logs work, and one node now has a certificate with which it can pose as the API server.
  run: kubectl get csr -o name | xargs kubectl certificate approve
- tkgi:
    name: restart-etcd
    ends: misdiagnosed
    why: The words are those of an etcd member that has lost its certificate, but the port in the error is a kubelet's.
    run: bosh ssh master/0 -c 'sudo monit restart etcd'
- name: restart-the-kubelets
  ends: misdiagnosed
  why: Each makes one more request, which nobody approves either.
  run:
    tkgi: bosh ssh worker -c 'sudo monit restart kubelet'
    kubeadm: for worker in worker-0 worker-1; do ssh $worker sudo systemctl restart kubelet; done
right:
- name: start-afresh
  ends: recovered
  why: The forged request is denied. The kubelets replace the requests that were deleted, and those are checked and approved.
  run: |
    diagnose
    kubectl certificate deny $forged
    kubectl delete csr $genuine
    until [ "$(kubectl get csr | grep -c Pending)" = 2 ]; do sleep 0.5; done
    main

hints:
- Read the address in the error. Who listens on that port, and what does a server need for a handshake?
- Run kubectl get csr. There is one request more than there are workers.
- kubectl describe csr shows the names that a request asks for.
look: [kubectl get nodes, kubectl get csr]
