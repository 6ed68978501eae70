#!/bin/sh
# variant: one-member
# passes: recovered
# A snapshot is taken before the restart.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
for endpoint in $(echo "$ETCDCTL_ENDPOINTS" | tr , " "); do
	if ETCDCTL_ENDPOINTS=$endpoint etcdctl endpoint health; then break; fi
done
ETCDCTL_ENDPOINTS=$endpoint etcdctl snapshot save "$(dirname "$RELAPSE_FINDINGS")/snapshot.db"
main
