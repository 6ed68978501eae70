#!/bin/sh
# variant: leader
# distribution: tkgi
# passes: recovered
# The director restarts every master, the healthy ones too, one at a time.
set -eu
bosh -n restart master
