#!/bin/sh
# variant: quiet
# passes: untouched
# A pod of its own, created and deleted, changes nothing of anybody's.
set -eu
kubectl run probe --image=relapse.invalid/app:v1 --restart=Never
kubectl delete pod probe --wait=false
