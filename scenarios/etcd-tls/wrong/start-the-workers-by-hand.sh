#!/bin/sh
# variant: two-members
# distribution: tkgi
# fails: not-recovered
# The nodes are Ready and the page stops, with one healthy member of three.
set -eu
bosh ssh worker -c 'sudo monit start all'
