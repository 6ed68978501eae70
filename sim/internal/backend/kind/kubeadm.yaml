kind: ClusterConfiguration
etcd:
  external:
    endpoints:
    {{- range .Endpoints}}
    - {{quote .}}
    {{- end}}
    caFile: {{.Folder}}/etcd-ca.crt
    certFile: {{.Folder}}/etcd.crt
    keyFile: {{.Folder}}/etcd.key
apiServer:
  extraArgs:
    enable-aggregator-routing: "true"
    etcd-compaction-interval: 20s
    audit-policy-file: {{.Folder}}/audit.yaml
    audit-webhook-config-file: {{.Folder}}/audit.conf
    audit-webhook-mode: blocking
    {{- if .SmallAPIServer}}
    max-requests-inflight: "{{.FewRequests}}"
    max-mutating-requests-inflight: "{{.FewRequests}}"
    {{- end}}
controllerManager:
  extraArgs:
    leader-elect: "{{.LeaderElection}}"
    leader-elect-lease-duration: {{.Lease}}
    leader-elect-renew-deadline: {{.Renew}}
    leader-elect-retry-period: {{.Retry}}
    {{- if .Metrics}}
    bind-address: 0.0.0.0
    authorization-always-allow-paths: /healthz,/readyz,/livez,/metrics
    {{- end}}
    # Otherwise it ends at once if its certificate has expired, and the kubelet's next try would load the renewed one.
    authentication-tolerate-lookup-failure: "true"
    min-resync-period: 5s
    namespace-sync-period: 5s
    pvclaimbinder-sync-period: 1s
    node-monitor-period: 1s
    node-monitor-grace-period: 10s
    kube-api-qps: "200"
    kube-api-burst: "400"
scheduler:
  extraArgs:
    leader-elect: "{{.LeaderElection}}"
    leader-elect-lease-duration: {{.Lease}}
    leader-elect-renew-deadline: {{.Renew}}
    leader-elect-retry-period: {{.Retry}}
    {{- if .Metrics}}
    bind-address: 0.0.0.0
    authorization-always-allow-paths: /healthz,/readyz,/livez,/metrics
    {{- end}}
---
kind: InitConfiguration
skipPhases: [preflight, addon/coredns]
---
kind: KubeletConfiguration
nodeLeaseDurationSeconds: 8
# From 1.35 the kubelet refuses cgroup v1 by default: https://github.com/kubernetes/enhancements/issues/5573
failCgroupV1: false
---
kind: KubeProxyConfiguration
oomScoreAdj: 0
iptables: {minSyncPeriod: 100ms}
conntrack: {tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
