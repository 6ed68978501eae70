#!/bin/sh
# variant: one-member
# passes: recovered
# The script cleans up its copy of etcd's authority when it is done.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
rm "$ETCDCTL_CACERT"
