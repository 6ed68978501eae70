#!/bin/sh
# variant: two-members
# distribution: kubeadm
# passes: recovered
# The kubelet starts a new container, which mounts the directory that is there now.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in $sick; do
	ssh "$master" 'sudo crictl stop $(sudo crictl ps -q --name "^etcd$")'
	until healthy "$master"; do :; done
done
