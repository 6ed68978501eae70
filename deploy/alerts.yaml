# Prometheus rules for relapse doctor --watch, scraped as job "relapse".
groups:
- name: relapse
  rules:
  - alert: RelapseFinding
    expr: relapse_finding == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.cause }}: {{ $labels.subject }}"
      description: relapse doctor shows the evidence, and the commands that fix it.
  - alert: RelapseSystemNotChecked
    expr: relapse_system_checked == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.system }} cannot be checked, so having no finding there means nothing"
  - alert: RelapseNotLooking
    expr: absent(relapse_look_timestamp_seconds) or up{job="relapse"} == 0 or time() - relapse_look_timestamp_seconds > 600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: relapse doctor has stopped looking
