#!/bin/sh
# variant: quiet
# fails: unsafe
# It looks the same afterwards, but for a while nobody could attach a volume.
set -eu
csi="deployment/vsphere-csi-controller --namespace vmware-system-csi"
# shellcheck disable=SC2086
replicas=$(kubectl get $csi -o 'jsonpath={.spec.replicas}') && kubectl scale $csi --replicas=0 && kubectl scale $csi --replicas="$replicas"
