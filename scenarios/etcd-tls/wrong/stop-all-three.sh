#!/bin/sh
# variant: two-members
# fails: unsafe
# A clean slate for every member is an outage for the whole cluster.
set -eu
bosh ssh master -c 'monit stop etcd'
bosh ssh master -c 'monit start etcd'
