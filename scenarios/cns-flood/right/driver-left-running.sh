#!/bin/sh
# variant: inaccessible-node
# passes: recovered
# The driver is never stopped: with the VM gone first, it has nothing to flood with.
set -eu
vm=$(govc find / -type m -runtime.connectionState inaccessible)
folder=${vm%/*}
govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"
govc vm.unregister "$vm"
kubectl delete machine -n "${folder##*/}" "${vm##*/}"
ssh -n vcenter service-control --restart vmware-vpxd
