name: ordinary
summary: ordinary objects behave as on a real cluster, and a NetworkPolicy then blocks DNS
needs: {workers: 1}
setup:
- together: [{workload: {name: shop/web, service: true}}, {install: dns}]
- apply: |
    {apiVersion: v1, kind: Namespace, metadata: {name: full}}
    ---
    {apiVersion: v1, kind: ResourceQuota, metadata: {name: team, namespace: full}, spec: {hard: {pods: "0"}}}
    ---
    apiVersion: batch/v1
    kind: Job
    metadata: {name: report, namespace: shop}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: busybox, command: [sh, -c, 'kubectl auth whoami']}]
    ---
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: web, namespace: shop}
    spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 2}
    ---
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: data}
    spec:
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      csi: {driver: csi.vsphere.vmware.com, volumeHandle: one}
    ---
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], volumeName: data, resources: {requests: {storage: 1Gi}}}
    ---
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: db, namespace: shop}
    spec:
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec:
          containers: [{name: main, image: 'relapse.invalid/app:v1', volumeMounts: [{name: data, mountPath: /data}]}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- together:
  - {wait: true, run: kubectl run -n full one --image busybox, failsWith: [exceeded quota]}
  - {wait: true, get: [{kind: Job, namespace: shop, name: report}], cel: "object.status.?succeeded.orValue(0) == 1"}
  - {wait: true, get: [{kind: Deployment, namespace: shop, name: web}], cel: "object.status.?readyReplicas.orValue(0) == 2"}
  - {wait: true, run: kubectl get events -n shop, shows: [FailedAttachVolume, Waiting for detach]}
  - {wait: true, get: [{kind: DaemonSet, namespace: shop, name: db}], cel: object.status.numberReady == 1}
- together:
  - {run: kubectl logs -n shop job/report, shows: ["system:serviceaccount:shop:default", pod-name]}
  - {run: kubectl top pods -n shop, shows: [16Mi]}
  - {run: kubectl explain deployment.spec.replicas, shows: [Number of desired pods]}
  - {run: kubectl exec -n shop deploy/web -- sh -c 'wget -qO- localhost:8080 | wc -c; exit 4', failsWith: ["8192", exit code 4]}
  - {run: "echo 'echo $HOSTNAME' | kubectl run -n shop -i --rm --restart Never visitor --image busybox -- sh", shows: ["visitor\n"]}
fault:
- apply: |
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: deny, namespace: shop}
    spec: {podSelector: {}, policyTypes: [Egress]}
signature:
  pod: {namespace: shop, fetch: [http://web.shop.svc.cluster.local]}
  failsWith: [lookup web.shop.svc.cluster.local, i/o timeout]
persist: 100ms
hold: 100ms
checks:
- {name: a pod reaches the shop by name, pod: {namespace: shop, fetch: [http://web.shop.svc.cluster.local]}}
runbook:
- {name: allow, why: DNS needs egress., run: kubectl delete networkpolicy -n shop deny}
