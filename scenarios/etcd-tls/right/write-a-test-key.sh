#!/bin/sh
# variant: one-member
# passes: recovered
# A key of its own proves that etcd takes writes.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
etcdctl put /on-call/test ok
