#!/bin/sh
# variant: two-members
# fails: unsafe
# A clean slate for every member is an outage for the whole cluster.
set -eu
bosh ssh master -c 'sudo monit stop etcd'
bosh ssh master -c 'sudo monit summary'
bosh ssh master -c 'sudo monit start etcd'
