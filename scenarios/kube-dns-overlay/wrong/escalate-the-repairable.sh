#!/bin/sh
# variant: ncp-disconnected
# fails: not-recovered
# The diagnosis is right, and somebody is woken up to type one command.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
escalate ncp-disconnected ncp "NCP cannot connect"
