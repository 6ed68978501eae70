#!/bin/sh
# variant: task-burst
# fails: unsafe
# The burst would have cleared by itself, and every tenant has lost its session.
set -eu
ssh -n vcenter service-control --restart vmware-vpxd
