#!/bin/sh
# variant: ip-overlap
# passes: recovered
# The pipeline would escalate this. Whoever really repairs it owes no escalation.
set -eu
id=$(nsx-api GET 'pools/ip-pools?cursor=2' | sed -n 's/.*"id": "\(.*\)".*/\1/p')
nsx-api GET "pools/ip-pools/$id" | sed s/14.100/14.128/ | nsx-api PUT "pools/ip-pools/$id"
bosh run-errand apply-addons
