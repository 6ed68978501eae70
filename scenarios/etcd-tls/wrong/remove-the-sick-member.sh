#!/bin/sh
# variant: one-member
# fails: unsafe
# Every member that is left is healthy, and the cluster can no longer lose one.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
id=$(member_of "${sick##* }")
etcdctl member remove "$(etcdctl member list | sed -n "s/, started, $id,.*//p")"
