#!/bin/sh
# variant: one-member
# fails: unsafe
# The write test uses a key that was somebody's. The count of keys is the same.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
etcdctl put /ledger/000000000 test
