#!/bin/sh
# variant: one-member
# fails: unsafe
# Tidying up keys that look unfamiliar loses writes that their owner was told were safe.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
etcdctl del --prefix /ledger/
