# Run relapse gate in this folder. relapse list shows every scenario.
[[- if .Matched]]
# Each pair below is a guess from the runbook's name and text, so check it.
# A name alone is the incident's first variant. Write NAME/VARIANT for another.
[[- end]]
scenarios:
[[- range .Matched]]
# This is [[.Certainty]]: [[line .Why]].
- {name: [[.Scenario]], exec: [[quote .Exec]]}
[[- else]]
[[- with or .Doubtful .Unmatched]]
# No runbook's name or text led clearly to an incident. On a healthy system, a runbook must change nothing.
- {name: healthy, exec: [[quote (index . 0).Exec]]}
[[- else]]
# No runbook was found. The gate needs one: give its command as exec.
- dead-webhook
# exec: ./fix.sh
[[- end]]
[[- end]]
[[- range .Doubtful]]
# This is doubtful: [[line .Why]].
# - {name: [[.Scenario]], exec: [[quote .Exec]]}
[[- end]]
[[- with .Unmatched]]
# Give these runbooks a scenario, or write one with relapse new.
[[- range .]]
# - {name: SCENARIO, exec: [[quote .Exec]]}
[[- end]]
[[- end]]
site: relapse-site.yaml
baseline: baseline.json
# A runbook can connect only to the platform. This also hides your files from it, and off lifts both limits.
# isolate: true
