# Prometheus rules that page for most incidents in relapse's catalogue, and for none of its healthy states.
# They read only the components' own metrics, under kube-prometheus's job labels. To see which fires for which incident:
#
#   relapse coverage --rules deploy/alerts-incidents.yaml
#
# One error keeps a rate above 0 for the whole of its window. So no window is longer than its rule's "for", and it takes a
# second error to page. alerts-incidents_test.yaml tests each rule with promtool.
groups:
- name: relapse-admission
  rules:
  - alert: AdmissionWebhookFailing
    # A webhook's own refusals have error_type no_error, and one that fails open rejects nothing.
    expr: sum by (name) (rate(apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error"}[5m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The API server cannot call the webhook {{ $labels.name }}, and refuses the requests that it covers.
  - alert: AdmissionWebhookSlow
    expr: |
      sum by (name) (rate(apiserver_admission_webhook_admission_duration_seconds_sum[5m]))
        / sum by (name) (rate(apiserver_admission_webhook_admission_duration_seconds_count[5m])) > 2
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The webhook {{ $labels.name }} holds up each request for {{ $value | humanizeDuration }}.
  - alert: ConversionWebhookFailing
    expr: sum(rate(apiserver_conversion_webhook_request_total{result="failure"}[5m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The API server cannot convert custom resources between their versions.
  - alert: PodUpdatesInvalid
    expr: sum(rate(apiserver_request_total{resource="pods", verb=~"PUT|PATCH", code="422"}[15m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Updates of pods keep being refused as invalid, as when an injector changes them.
  - alert: AggregatedAPIUnavailable
    expr: max by (name) (aggregator_unavailable_apiservice) == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The APIService {{ $labels.name }} is unavailable, so no namespace can finish being deleted.

- name: relapse-control-plane
  rules:
  - alert: ControlPlaneComponentDown
    expr: up{job=~"apiserver|kube-controller-manager|kube-scheduler"} == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.job }} at {{ $labels.instance }} cannot be scraped."
  - alert: ControlPlaneComponentNotLeading
    expr: max by (name) (leader_election_master_status{name=~"kube-controller-manager|kube-scheduler"}) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No instance of {{ $labels.name }} holds its lease.
  - alert: APIServerRejectingRequests
    expr: sum by (priority_level) (rate(apiserver_flowcontrol_rejected_requests_total[5m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The API server has no room for requests of the level {{ $labels.priority_level }}.
  - alert: APIServerShownExpiredCertificates
    expr: sum(rate(apiserver_client_certificate_expiration_seconds_bucket{le=~"0|0.0"}[5m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: A client keeps calling the API server with a certificate that has expired.
  - alert: CertificateRequestUnanswered
    expr: kube_certificatesigningrequest_cert_length{signer_name="kubernetes.io/kubelet-serving"} == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Nobody has approved a kubelet's request {{ $labels.certificatesigningrequest }}.
  - alert: ControllersNotReacting
    expr: kube_deployment_status_observed_generation != kube_deployment_metadata_generation
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: No controller has noticed the change to {{ $labels.namespace }}/{{ $labels.deployment }}.
  - alert: EtcdMemberUnreachable
    expr: up{job=~".*etcd.*"} == 0
    for: 3m
    labels: {severity: critical}
    annotations:
      summary: The etcd member {{ $labels.instance }} is down, or refuses new connections.
  - alert: EtcdMemberHasNoLeader
    expr: etcd_server_has_leader == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The etcd member {{ $labels.instance }} has no leader.
  - alert: EtcdDiskSlow
    expr: |
      rate(etcd_disk_wal_fsync_duration_seconds_sum[2m]) / rate(etcd_disk_wal_fsync_duration_seconds_count[2m]) > 0.1
    for: 3m
    labels: {severity: critical}
    annotations:
      summary: The disk of {{ $labels.instance }} takes {{ $value | humanizeDuration }} to sync.
  - alert: EtcdNearItsQuota
    expr: etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes > 0.8
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The database of {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its quota.

- name: relapse-dns
  rules:
  - alert: ClusterDNSDegraded
    expr: |
      kube_deployment_status_replicas_unavailable{namespace="kube-system", deployment=~"coredns|kube-dns"} > 0
        or kube_deployment_spec_replicas{namespace="kube-system", deployment=~"coredns|kube-dns"} == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The cluster's DNS, {{ $labels.deployment }}, is short of available pods.

- name: relapse-volumes
  rules:
  - alert: VolumeOperationsFailing
    # An attach that fails and then works on its retry is ordinary. Retries of one that keeps failing come up to 5 minutes apart.
    expr: |
      sum by (optype) (rate(vsphere_csi_volume_ops_histogram_count{status="fail"}[10m])) > 0
        unless sum by (optype) (rate(vsphere_csi_volume_ops_histogram_count{status="pass"}[2m])) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: The CSI driver keeps failing at {{ $labels.optype }}.
  - alert: VolumeClaimPending
    expr: kube_persistentvolumeclaim_status_phase{phase=~"Pending|Lost"} == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} is {{ $labels.phase }}.
  - alert: VolumeClaimStuckTerminating
    expr: kube_persistentvolumeclaim_deletion_timestamp > 0
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: The claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has been deleted while a pod uses it.

- name: relapse-workloads
  rules:
  - alert: NodeNotReady
    expr: kube_node_status_condition{condition="Ready", status="true"} == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The node {{ $labels.node }} is not Ready.
  - alert: DeploymentDegraded
    expr: |
      kube_deployment_status_replicas_available < kube_deployment_spec_replicas
        or max without (condition, status, reason) (
          kube_deployment_status_condition{condition="ReplicaFailure", status="true"} == 1
            or kube_deployment_status_condition{condition="Progressing", status="false"} == 1
        )
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The Deployment {{ $labels.namespace }}/{{ $labels.deployment }} is short of pods, or cannot roll out.
  - alert: StatefulSetDegraded
    expr: kube_statefulset_status_replicas_ready < kube_statefulset_replicas
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The StatefulSet {{ $labels.namespace }}/{{ $labels.statefulset }} is short of ready pods.
  - alert: DaemonSetDegraded
    expr: kube_daemonset_status_number_ready < kube_daemonset_status_desired_number_scheduled
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The DaemonSet {{ $labels.namespace }}/{{ $labels.daemonset }} is short of ready pods.
  - alert: DrainBlocked
    expr: sum(rate(apiserver_request_total{subresource="eviction", code="429"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A disruption budget keeps refusing evictions.
  - alert: CronJobSkippingRuns
    expr: kube_cronjob_status_active > 0 and time() - kube_cronjob_next_schedule_time > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The CronJob {{ $labels.namespace }}/{{ $labels.cronjob }} is overdue, and an earlier run has not ended.
  - alert: PodNotReady
    expr: |
      max by (namespace, pod) (kube_pod_status_phase{phase=~"Pending|Unknown"}) == 1
        or max by (namespace, pod) (kube_pod_status_ready{condition="false"}) == 1
          and on (namespace, pod) kube_pod_status_phase{phase="Running"} == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The pod {{ $labels.namespace }}/{{ $labels.pod }} does not become ready.
  - alert: PodRestarting
    expr: max by (namespace, pod) (increase(kube_pod_container_status_restarts_total[10m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The pod {{ $labels.namespace }}/{{ $labels.pod }} keeps restarting.
  - alert: NamespaceStuckTerminating
    expr: kube_namespace_status_phase{phase="Terminating"} == 1
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The namespace {{ $labels.namespace }} has been Terminating for an hour.
