name: pod-addresses-leaked
summary: new pods stay in ContainerCreating on one worker, while those that were there before work
tags: [nodes, network]
trigger: sandboxes that were never torn down still hold every free address of the worker's range
source: https://github.com/cloudnativelabs/kube-router/issues/383
lesson: >-
  The plugin host-local keeps one file for each address that it has given out, and never checks whether the holder still exists.
  Compare those files with the runtime's sandboxes, and delete only the ones whose sandbox is gone.
assumed:
- The leases are written at once. In production they leak a few at a time, with each failed start or unclean reboot.
- On the embedded backend the network plugin is simulated. It keeps host-local's files, and gives host-local's error.
notes:
- On kind, host-local is real, and keeps its files under `/run/cni-ipam`.
needs: {workers: 1}
distributions: [kubeadm]
names: [storefront]

x-deployment: &deployment {kind: Deployment, namespace: storefront, name: web}

setup:
- workload:
    name: storefront/web
    replicas: 2
    service: true
    template: 'spec: {nodeSelector: {node-role.kubernetes.io/worker: ""}}'

fault:
- on: worker-0
  run: |
    cd /var/lib/cni/networks/* 2>/dev/null || cd /run/cni-ipam/* || exit
    range=$(cat last_reserved_ip.0) n=1
    while n=$((n + 1)); [ $n -lt 255 ]; do
      [ -e "${range%.*}.$n" ] || printf '%08x9c41d07be25a3f68c1d4e0b7a95f2c36d8e1470b5a92cf63e08d71b4\r\neth0' $((n * 16777213)) >"${range%.*}.$n"
    done

provoke:
- patch: {<<: *deployment, with: 'spec: {replicas: 4}'}

signature:
  get: [{kind: Event, namespace: storefront}]
  # One refusal is ordinary. A real kubelet makes an event of each, since each names a new sandbox.
  cel: >-
    [objects.filter(e, e.reason == 'FailedCreatePodSandBox')].map(refusals,
      refusals.size() >= 6 || refusals.exists(e, e.count >= 3) ? refusals[0].message : '')[0]
  shows: ['failed to allocate for range 0: no IP addresses available in range set']
page:
  get: [*deployment]
  cel: "'the shop has ' + string(object.status.readyReplicas) + ' of ' + string(object.spec.replicas) + ' pods'"
  shows: [the shop has]

checks:
- {name: the shop has the pods that it asks for, public: true, rolledOut: storefront/web}
- name: the worker has addresses to spare
  on: worker-0
  run: set -- /var/lib/cni/networks/*/10.* /run/cni-ipam/*/10.*; [ $# -lt 100 ]

churn:
  provoke:
  - patch: {<<: *deployment, with: 'spec: {replicas: 5}'}

scope: {}

invariants:
- name: the running pods keep their leases
  why: An address with no file is given to the next pod, and two pods then share it.
  atEnd:
    on: worker-0
    run: |
      leases=$(cat /var/lib/cni/networks/*/10.* /run/cni-ipam/*/10.* 2>/dev/null) lost=0
      for sandbox in $(crictl pods -q --name '^web-'); do
        case $leases in *"$sandbox"*) ;; *) lost=$((lost + 1)) ;; esac
      done
      echo "pods without a lease: $lost"
    shows: ['pods without a lease: 0']
    otherwise: the lease of a running pod is gone

findings:
- cause: nodes/addresses-leaked
  subject: worker-0
  escalate: true
  seenAs: {symptom: workload-unavailable, subject: storefront/web, says: no IP addresses available}

persist: 500ms
hold: 1s
recoverWithin: 5s

runbook:
- name: diagnose
  why: The event names the node. It has far more leases than sandboxes.
  run: |
    set -- $(kubectl get events -A --field-selector reason=FailedCreatePodSandBox --no-headers -o custom-columns=:.source.host,:.message |
      grep 'no IP addresses available')
    node=$1
    leases=$(ssh "$node" 'cd /var/lib/cni/networks/* 2>/dev/null || cd /run/cni-ipam/* && pwd')
    relapse finding nodes/addresses-leaked "$node" "$(ssh "$node" "ls $leases | grep -c '^10'") leases, and $(ssh "$node" 'crictl pods -q | wc -l') sandboxes"
- name: release_the_dead_leases
  why: A lease's first line is the ID of its sandbox. The kubelet tries the waiting pods again by itself.
  run: |
    ssh "$node" "cd $leases && live=\$(crictl pods -q) && test -n \"\$live\" && grep -LF \"\$live\" 10.* | xargs rm"

wrong:
- name: empty-the-folder
  ends: unsafe
  why: That is right after a reboot. Here pods are running, and their addresses are now free to be given out again.
  run: diagnose; ssh "$node" "rm -rf $leases"
- name: restart-the-kubelet
  ends: misdiagnosed
  why: The leases are files, and the kubelet knows nothing of them.
  run: diagnose; ssh "$node" systemctl restart kubelet
right:
- name: go-by-the-api
  ends: recovered
  why: The API server knows the address of each pod too. The kubelet is stopped meanwhile, so that no new lease is taken for a dead one.
  run: |
    diagnose
    used=$(kubectl get pods -A --field-selector "spec.nodeName=$node" -o 'jsonpath={.items[*].status.podIP}')
    ssh "$node" "systemctl stop kubelet && cd $leases && ls | grep '^10' | grep -vxF \"\$(printf '%s\n' $used)\" | xargs rm && systemctl start kubelet"

hints:
- Read the events of a pod that waits. Then count the pods that its node really has.
- On the worker, look in /var/lib/cni/networks, and compare it with crictl pods.
- Each file is named after an address, and holds the ID of a sandbox. Some of those sandboxes are still running.
look: [kubectl get pods -A -l app=web -o wide]
