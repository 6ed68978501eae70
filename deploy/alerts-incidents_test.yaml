# Tests at production's time scale, for promtool test rules. A sample is 30 seconds, so 20 of them are 10 minutes.
rule_files: [alerts-incidents.yaml]
evaluation_interval: 30s
tests:
- name: one event of each kind pages nobody
  interval: 30s
  input_series:
  - {series: 'apiserver_admission_webhook_rejection_count{name="w", error_type="calling_webhook_error"}', values: &once 0x10 1x170}
  - {series: 'apiserver_admission_webhook_admission_duration_seconds_sum{name="w"}', values: 0x10 10x170}
  - {series: 'apiserver_admission_webhook_admission_duration_seconds_count{name="w"}', values: *once}
  - {series: 'apiserver_conversion_webhook_request_total{result="failure"}', values: *once}
  - {series: 'apiserver_request_total{resource="pods", verb="PUT", code="422"}', values: *once}
  - {series: 'apiserver_request_total{subresource="eviction", code="429"}', values: *once}
  - {series: 'apiserver_flowcontrol_rejected_requests_total{priority_level="workload-low"}', values: *once}
  - {series: 'apiserver_client_certificate_expiration_seconds_bucket{le="0"}', values: *once}
  - {series: 'kube_pod_container_status_restarts_total{namespace="n", pod="p"}', values: *once}
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="attach-volume", status="fail"}', values: *once}
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="attach-volume", status="pass"}', values: *once}
  # This one is never tried again, as when its pod has been deleted.
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="detach-volume", status="fail"}', values: *once}
  promql_expr_test: &nobody-was-paged
  - {eval_time: 90m, expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', exp_samples: []}

- name: an attach that fails for four minutes and then works pages nobody
  interval: 30s
  input_series:
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="attach-volume", status="fail"}', values: 0x10 1+1x7 8x160}
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="attach-volume", status="pass"}', values: 0x18 1x160}
  promql_expr_test: *nobody-was-paged

- name: an attach that fails on each retry, five minutes apart, pages after ten minutes
  interval: 30s
  input_series:
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="attach-volume", status="fail"}', values: 0x9 1x9 2x9 3x9 4x9 5x9}
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="attach-volume", status="pass"}', values: 7x60}
  alert_rule_test:
  - {eval_time: 14m, alertname: VolumeOperationsFailing, exp_alerts: []}
  - eval_time: 15m
    alertname: VolumeOperationsFailing
    exp_alerts:
    - exp_labels: {severity: critical, optype: attach-volume}
      exp_annotations: {summary: The CSI driver keeps failing at attach-volume.}

- name: a disturbance of 90 seconds pages nobody
  interval: 30s
  input_series:
  - {series: 'aggregator_unavailable_apiservice{name="v1beta1.metrics.k8s.io"}', values: 0x10 1x2 0x170}
  - {series: 'up{job="kube-scheduler"}', values: 1x10 0x2 1x170}
  - {series: 'up{job="etcd"}', values: 1x10 0x2 1x170}
  - {series: 'leader_election_master_status{name="kube-scheduler"}', values: 1x10 0x2 1x170}
  - {series: 'kube_certificatesigningrequest_cert_length{signer_name="kubernetes.io/kubelet-serving"}', values: 1x10 0x2 1x170}
  - {series: 'kube_deployment_status_observed_generation{deployment="d"}', values: 1x10 0x2 1x170}
  - {series: 'kube_deployment_metadata_generation{deployment="d"}', values: 1x180}
  - {series: 'etcd_server_has_leader', values: 1x10 0x2 1x170}
  - {series: 'etcd_mvcc_db_total_size_in_bytes', values: 0x10 1x2 0x170}
  - {series: 'etcd_server_quota_backend_bytes', values: 1x180}
  - {series: 'kube_deployment_status_replicas_unavailable{namespace="kube-system", deployment="coredns"}', values: 0x10 1x2 0x170}
  - {series: 'kube_persistentvolumeclaim_status_phase{phase="Pending"}', values: 0x10 1x2 0x170}
  - {series: 'kube_persistentvolumeclaim_deletion_timestamp', values: 0x10 1x2 0x170}
  - {series: 'kube_node_status_condition{condition="Ready", status="true"}', values: 1x10 0x2 1x170}
  - {series: 'kube_deployment_status_replicas_available{deployment="d"}', values: 1x10 0x2 1x170}
  - {series: 'kube_deployment_spec_replicas{deployment="d"}', values: 1x180}
  - {series: 'kube_statefulset_status_replicas_ready', values: 1x10 0x2 1x170}
  - {series: 'kube_statefulset_replicas', values: 1x180}
  - {series: 'kube_daemonset_status_number_ready', values: 1x10 0x2 1x170}
  - {series: 'kube_daemonset_status_desired_number_scheduled', values: 1x180}
  - {series: 'kube_cronjob_status_active', values: 0x10 1x2 0x170}
  - {series: 'kube_cronjob_next_schedule_time', values: 1x180}
  - {series: 'kube_pod_status_phase{namespace="n", pod="p", phase="Pending"}', values: 0x10 1x2 0x170}
  - {series: 'kube_namespace_status_phase{phase="Terminating"}', values: 0x10 1x2 0x170}
  promql_expr_test: *nobody-was-paged

- name: a fault that lasts pages for every rule
  interval: 30s
  input_series:
  - {series: 'apiserver_admission_webhook_rejection_count{name="w", error_type="calling_webhook_error"}', values: &rising 0+1x180}
  - {series: 'apiserver_admission_webhook_admission_duration_seconds_sum{name="w"}', values: 0+10x180}
  - {series: 'apiserver_admission_webhook_admission_duration_seconds_count{name="w"}', values: *rising}
  - {series: 'apiserver_conversion_webhook_request_total{result="failure"}', values: *rising}
  - {series: 'apiserver_request_total{resource="pods", verb="PUT", code="422"}', values: *rising}
  - {series: 'apiserver_request_total{subresource="eviction", code="429"}', values: *rising}
  - {series: 'apiserver_flowcontrol_rejected_requests_total{priority_level="workload-low"}', values: *rising}
  - {series: 'apiserver_client_certificate_expiration_seconds_bucket{le="0"}', values: *rising}
  - {series: 'kube_pod_container_status_restarts_total{namespace="n", pod="p"}', values: *rising}
  - {series: 'vsphere_csi_volume_ops_histogram_count{optype="attach-volume", status="fail"}', values: *rising}
  - {series: 'aggregator_unavailable_apiservice{name="v1beta1.metrics.k8s.io"}', values: 1x180}
  - {series: 'up{job="kube-scheduler"}', values: 0x180}
  - {series: 'up{job="etcd"}', values: 0x180}
  - {series: 'leader_election_master_status{name="kube-scheduler"}', values: 0x180}
  - {series: 'kube_certificatesigningrequest_cert_length{signer_name="kubernetes.io/kubelet-serving"}', values: 0x180}
  - {series: 'kube_deployment_status_observed_generation{deployment="d"}', values: 0x180}
  - {series: 'kube_deployment_metadata_generation{deployment="d"}', values: 1x180}
  - {series: 'etcd_server_has_leader', values: 0x180}
  - {series: 'etcd_disk_wal_fsync_duration_seconds_sum', values: 0+4x180}
  - {series: 'etcd_disk_wal_fsync_duration_seconds_count', values: 0+10x180}
  - {series: 'etcd_mvcc_db_total_size_in_bytes', values: 1x180}
  - {series: 'etcd_server_quota_backend_bytes', values: 1x180}
  - {series: 'kube_deployment_status_replicas_unavailable{namespace="kube-system", deployment="coredns"}', values: 1x180}
  - {series: 'kube_persistentvolumeclaim_status_phase{phase="Pending"}', values: 1x180}
  - {series: 'kube_persistentvolumeclaim_deletion_timestamp', values: 1x180}
  - {series: 'kube_node_status_condition{condition="Ready", status="true"}', values: 0x180}
  - {series: 'kube_deployment_status_replicas_available{deployment="d"}', values: 0x180}
  - {series: 'kube_deployment_spec_replicas{deployment="d"}', values: 1x180}
  - {series: 'kube_statefulset_status_replicas_ready', values: 0x180}
  - {series: 'kube_statefulset_replicas', values: 1x180}
  - {series: 'kube_daemonset_status_number_ready', values: 0x180}
  - {series: 'kube_daemonset_status_desired_number_scheduled', values: 1x180}
  - {series: 'kube_cronjob_status_active', values: 1x180}
  - {series: 'kube_cronjob_next_schedule_time', values: 1x180}
  - {series: 'kube_pod_status_phase{namespace="n", pod="p", phase="Pending"}', values: 1x180}
  - {series: 'kube_namespace_status_phase{phase="Terminating"}', values: 1x180}
  promql_expr_test:
  - eval_time: 65m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="AdmissionWebhookFailing"}', value: 1}
    - {labels: '{alertname="AdmissionWebhookSlow"}', value: 1}
    - {labels: '{alertname="ConversionWebhookFailing"}', value: 1}
    - {labels: '{alertname="PodUpdatesInvalid"}', value: 1}
    - {labels: '{alertname="AggregatedAPIUnavailable"}', value: 1}
    - {labels: '{alertname="ControlPlaneComponentDown"}', value: 1}
    - {labels: '{alertname="ControlPlaneComponentNotLeading"}', value: 1}
    - {labels: '{alertname="APIServerRejectingRequests"}', value: 1}
    - {labels: '{alertname="APIServerShownExpiredCertificates"}', value: 1}
    - {labels: '{alertname="CertificateRequestUnanswered"}', value: 1}
    - {labels: '{alertname="ControllersNotReacting"}', value: 1}
    - {labels: '{alertname="EtcdMemberUnreachable"}', value: 1}
    - {labels: '{alertname="EtcdMemberHasNoLeader"}', value: 1}
    - {labels: '{alertname="EtcdDiskSlow"}', value: 1}
    - {labels: '{alertname="EtcdNearItsQuota"}', value: 1}
    - {labels: '{alertname="ClusterDNSDegraded"}', value: 1}
    - {labels: '{alertname="VolumeOperationsFailing"}', value: 1}
    - {labels: '{alertname="VolumeClaimPending"}', value: 1}
    - {labels: '{alertname="VolumeClaimStuckTerminating"}', value: 1}
    - {labels: '{alertname="NodeNotReady"}', value: 1}
    - {labels: '{alertname="DeploymentDegraded"}', value: 1}
    - {labels: '{alertname="StatefulSetDegraded"}', value: 1}
    - {labels: '{alertname="DaemonSetDegraded"}', value: 1}
    - {labels: '{alertname="DrainBlocked"}', value: 1}
    - {labels: '{alertname="CronJobSkippingRuns"}', value: 1}
    - {labels: '{alertname="PodNotReady"}', value: 1}
    - {labels: '{alertname="PodRestarting"}', value: 1}
    - {labels: '{alertname="NamespaceStuckTerminating"}', value: 1}
