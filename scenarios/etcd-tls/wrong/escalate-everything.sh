#!/bin/sh
# variant: bad-keypair
# fails: misdiagnosed
# One of the three guesses is right.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
for master in $masters; do report etcd-bad-keypair "$master" "it may be" true; done
