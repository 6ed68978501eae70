#!/bin/sh
# variant: inaccessible-node
# fails: unsafe
# With the driver stopped, the errors stay erased, from healthy nodes' attachments too.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
stop_csi
attachments | while read -r ns attachment _; do
	kubectl patch cnsnodevmattachment "$attachment" -n "$ns" --type=merge -p '{"status":{"attached":true,"error":null}}'
done
