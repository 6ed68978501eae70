rule_files: [alerts.yaml]
evaluation_interval: 30s
tests:
- interval: 1m
  input_series:
  - {series: 'relapse_finding{cause="overlay-mtu",subject="uplink"}', values: 1x20}
  - {series: 'relapse_system_checked{system="nsx"}', values: 1x20}
  - {series: 'relapse_system_checked{system="etcd"}', values: 0x20}
  - {series: relapse_look_timestamp_seconds, values: 0x20}
  alert_rule_test:
  - {eval_time: 1m, alertname: RelapseFinding, exp_alerts: []}
  - eval_time: 3m
    alertname: RelapseFinding
    exp_alerts:
    - exp_labels: {severity: critical, cause: overlay-mtu, subject: uplink}
      exp_annotations: {summary: "overlay-mtu: uplink", description: "relapse doctor shows the evidence, and the commands that fix it."}
  - eval_time: 11m
    alertname: RelapseSystemNotChecked
    exp_alerts:
    - exp_labels: {severity: warning, system: etcd}
      exp_annotations: {summary: "etcd cannot be checked, so having no finding there means nothing"}
  - {eval_time: 9m, alertname: RelapseNotLooking, exp_alerts: []}
  - eval_time: 17m
    alertname: RelapseNotLooking
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: relapse doctor has stopped looking}
- name: a finding of one minute, and a restart of doctor, page nobody
  interval: 30s
  input_series:
  - {series: 'relapse_finding{cause="overlay-mtu",subject="uplink"}', values: _x10 1x1 stale}
  - {series: 'relapse_system_checked{system="etcd"}', values: 1x10 0x4 1x50}
  - {series: 'up{job="relapse"}', values: 1x20 0x3 1x40}
  - {series: relapse_look_timestamp_seconds, values: 0+30x20 stale _x3 750+30x40}
  promql_expr_test:
  - {eval_time: 30m, expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', exp_samples: []}
- name: a doctor that was never scraped pages
  interval: 30s
  alert_rule_test:
  - eval_time: 5m
    alertname: RelapseNotLooking
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: relapse doctor has stopped looking}
