#!/bin/sh
# variant: inaccessible-node
# passes: recovered
# The list of attachments is kept, in case one is released by mistake.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
attachments | kubectl create configmap attachments-before --from-file=list=/dev/stdin
main
