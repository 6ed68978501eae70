#!/bin/sh
# variant: physical-mtu
# fails: misdiagnosed
# It is an MTU, but the network team is sent to a setting that is right.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
escalate overlay-mtu "$(list transport-nodes | field value | head -n 1)" "large packets are lost"
