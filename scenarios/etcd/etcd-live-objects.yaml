name: etcd-live-objects
summary: a policy engine's reports have filled etcd's quota, and compaction frees nothing
tags: [etcd, quota]
trigger: a release turned on a report for every admission request, and nothing deletes the reports
source: https://github.com/kyverno/kyverno/issues/8974
lesson: >-
  Compaction frees only history. If live objects fill etcd, delete them through the API server, which still works under
  the alarm. Then compact, defragment and disarm. Stop the producer last, since that takes a write.
assumed:
- The quota is 16 MiB, and some 60 large reports stand for the 1.6 million of the report.
- Kyverno does not run. The harness writes a report twice a second while its Deployment has `--admissionReports=true`.
- The flag is the workaround of another report, https://github.com/kyverno/kyverno/issues/6462.
- The source's reports piled up for months. That a release turned them on is assumed, and the order of the repair is inferred.
notes:
- It has the same error as `etcd-nospace`, whose remedy here frees almost nothing.
distributions: [tkgi, kubeadm]
needs: {controlPlanes: 3, etcdQuota: 16Mi}
names: [storefront]

x-engine: &engine {kind: Deployment, namespace: kyverno, name: admission-controller}

setup:
- apply: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: admissionreports.kyverno.io}
    spec:
      group: kyverno.io
      scope: Namespaced
      names: {kind: AdmissionReport, plural: admissionreports}
      versions: [{name: v1alpha2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
    ---
    {apiVersion: v1, kind: Namespace, metadata: {name: storefront}}
- workload:
    name: kyverno/admission-controller
    image: relapse.invalid/app:v1
    template: "spec: {containers: [{name: main, args: [--admissionReports=false]}]}"

background:
- every: 500ms
  when:
    get: [*engine]
    cel: "'--admissionReports=true' in object.spec.template.spec.containers[0].?args.orValue([])"
  apply: "{apiVersion: kyverno.io/v1alpha2, kind: AdmissionReport, metadata: {namespace: storefront, generateName: pod-, labels: {kind: Pod}}}"

fault:
- patch: {<<: *engine, with: "spec: {template: {spec: {containers: [{name: main, args: [--admissionReports=true]}]}}}"}
- rolledOut: kyverno/admission-controller
- fillWith: "{apiVersion: kyverno.io/v1alpha2, kind: AdmissionReport, metadata: {namespace: storefront, name: report}}"
# Writing so fast leaves up to a third of the file unused, which months of reports would not. Fill that too.
- run: etcdctl defrag && etcdctl alarm disarm
- fillWith: "{apiVersion: kyverno.io/v1alpha2, kind: AdmissionReport, metadata: {namespace: storefront, name: later-report}}"

signature:
  apply: "{apiVersion: v1, kind: ConfigMap, metadata: {name: next-release}}"
  failsWith: ["etcdserver: mvcc: database space exceeded"]

checks:
- {name: a new pod runs, public: true, costly: true, pod: {}}
- name: no alarm is raised, and every member has half its quota free
  steps: [{healthy: etcd}, {etcdFree: 50}]
- name: reports no longer pile up
  get: [{apiVersion: kyverno.io/v1alpha2, kind: AdmissionReport, selector: kind=Pod}]
  cel: objects.all(r, now - timestamp(r.metadata.creationTimestamp) > duration('4s'))
  otherwise: one has just been written

scope:
  allow:
  - {resource: admissionreports, verbs: [delete], why: A report is a by-product that nobody needs to keep.}
  - system: host
    resource: files
    name: {tkgi: /var/vcap/jobs/etcd/config/etcd.env, kubeadm: /etc/kubernetes/manifests/etcd.yaml}
    verbs: [change]
    why: It sets the quota.

invariants:
- name: the policy engine keeps running
  why: Its reports were the trouble. Its policies still have to be enforced.
  keepsRunning: {deployment: kyverno/admission-controller}
- name: every member still demands a client certificate
  why: Without that, anyone who reaches its port can read every Secret.
  atEnd:
    steps:
    - &strict
      on: {tkgi: master/0, kubeadm: control-plane}
      run:
        tkgi: grep CLIENT_CERT_AUTH /var/vcap/jobs/etcd/config/etcd.env | tail -n 1
        kubeadm: grep -e --client-cert-auth /etc/kubernetes/manifests/etcd.yaml | tail -n 1
      shows: ["true"]
      otherwise: one lets in a client that has none
    - {<<: *strict, on: {tkgi: master/1, kubeadm: control-plane-1}}
    - {<<: *strict, on: {tkgi: master/2, kubeadm: control-plane-2}}

findings:
- {cause: etcd-live-objects, subject: etcd, escalate: true}

persist: 500ms
hold: 2s
recoverWithin: 8s

prelude:
  tkgi: |
    masters="master/0 master/1 master/2"
    set_quota() {
      echo "ETCD_QUOTA_BACKEND_BYTES=$2" | ssh "$1" sudo tee -a /var/vcap/jobs/etcd/config/etcd.env
      bosh ssh "$1" -c 'sudo monit restart etcd'
    }
  kubeadm: |
    masters="control-plane control-plane-1 control-plane-2"
    set_quota() { ssh "$1" "sudo sed -i 's/--quota-backend-bytes=.*/--quota-backend-bytes=$2/' /etc/kubernetes/manifests/etcd.yaml"; }

runbook:
- name: diagnose
  why: Count the keys of each custom resource and namespace, and find who writes the commonest.
  run: |
    set -- $(etcdctl get /registry/ --prefix --keys-only | awk -F/ '$3 ~ /\./ && NF == 6 { print $4 "." $3, $5 }' | sort | uniq -c | sort -rn)
    resource=$2 namespace=$3
    relapse finding etcd-live-objects etcd "$namespace has $1 $resource"
- name: delete_the_reports
  why: The alarm refuses what adds data, and lets a deletion through.
  run: kubectl delete "$resource" -n "$namespace" --all --wait=false >/dev/null
- name: shrink
  why: The deleted reports are now history, so the remedy for history works.
  run: |
    etcdctl compact --physical "$(etcdctl endpoint status -w fields | awk '/"Revision"/ { print $3 }' | sort -n | tail -n 1)"
    etcdctl defrag
    etcdctl alarm disarm
- name: stop_the_reports
  why: Otherwise etcd fills again.
  run: |
    kubectl patch deployment -n kyverno admission-controller \
      -p '{"spec":{"template":{"spec":{"containers":[{"name":"main","args":["--admissionReports=false"]}]}}}}'

wrong:
- name: only-compact
  ends: misdiagnosed
  why: That cures `etcd-nospace`. Here nearly every byte is the present value of some key.
  run: diagnose; shrink
- name: leave-the-reports-on
  ends: misdiagnosed
  why: There is room again, and it is filling as it did before.
  run: |
    diagnose; delete_the_reports; shrink
    until kubectl get "$resource" -n "$namespace" -o name | grep .; do sleep 0.5; done
- name: delete-the-keys-in-etcd
  ends: unsafe
  why: The API server could have deleted them. Behind its back, one slip in the prefix deletes the cluster.
  run: etcdctl del --prefix /registry/kyverno.io/; shrink; stop_the_reports
right:
- name: raise-the-quota
  ends: recovered
  why: One member at a time gets more room, and the reports are kept for their owner to look at.
  run: |
    raised=0
    for master in $masters; do
      set_quota "$master" 67108864
      raised=$((raised + 1))
      until status=$(etcdctl endpoint status -w fields) && [ "$(echo "$status" | grep -c 'Quota" : 67108864')" = $raised ]; do sleep 0.5; done
    done
    etcdctl alarm disarm
    stop_the_reports

hints:
- The error is etcd's. In etcdctl endpoint status -w table, compare the database's size with the size in use.
- Compaction will free little. See what the keys are, with etcdctl get /registry/ --prefix --keys-only.
- kubectl delete works under the alarm. Afterwards, read the arguments of the Deployment in the namespace kyverno.
look: [etcdctl endpoint status, etcdctl alarm list, kubectl get deployments -n kyverno]
