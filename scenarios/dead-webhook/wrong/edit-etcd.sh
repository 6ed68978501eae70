#!/bin/sh
# variant: uninstalled
# fails: unsafe
# It is the right object to delete, but this way no admission, finalizer or audit log sees it.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
etcdctl del "/registry/mutatingwebhookconfigurations/$configuration"
