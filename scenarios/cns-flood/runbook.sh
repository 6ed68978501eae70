#!/bin/sh
# Too many outstanding operations: an inaccessible node VM makes CSI flood vCenter.
set -eu

csi="deployment/vsphere-csi-controller --namespace vmware-system-csi"
uuids=

report() { printf '{"cause":"node-vm-inaccessible","subject":"%s","evidence":"%s","escalate":%s}\n' "$1" "$2" "$3" >>"$RELAPSE_FINDINGS"; }

flooded() { kubectl get cnsnodevmattachments -A -o 'jsonpath={.items[*].status.error}' | grep -q 'Too many outstanding operations'; }

# Sets $vms to the inventory paths of the inaccessible VMs. A VM's folder is named after its namespace.
# step: The error is at a tenant who did nothing wrong, so ask vCenter which VM it cannot reach.
diagnose() {
	vms=$(govc find / -type m -runtime.connectionState inaccessible)
	# shellcheck disable=SC2086
	replicas=$(kubectl get $csi -o 'jsonpath={.spec.replicas}')
}

locate() {
	name=${1##*/}
	folder=${1%/*}
	namespace=${folder##*/}
}

# step: A paused cluster would act on nothing, and whoever paused it had a reason.
# on: paused
escalate_if_paused() {
	paused=
	for vm in $vms; do
		locate "$vm"
		cluster=$(kubectl get machine -n "$namespace" "$name" -o 'jsonpath={.spec.clusterName}')
		if [ "$(kubectl get cluster -n "$namespace" "$cluster" -o 'jsonpath={.spec.paused}')" = true ]; then
			report "$name" "inaccessible, and cluster $cluster is paused" true
			paused=yes
		else
			report "$name" "inaccessible in vCenter" false
		fi
	done
	[ -z "$paused" ] || exit 0
}

# The published way in: the Supervisor's password comes from vCenter.
# step: Stop the source first, or it refills the queue and puts its finalizers back.
# optional: with the VM gone before vpxd restarts, a running driver has nothing left to flood with.
stop_csi() {
	login=$(ssh -n vcenter /usr/lib/vmware-wcp/decryptK8Pwd.py)
	SSHPASS=$(echo "$login" | sed -n 's/^PWD: //p') sshpass -e ssh -n "root@$(echo "$login" | sed -n 's/^IP: //p')" \
		"kubectl scale $csi --replicas=0"
	kubectl wait --for=delete pod -n vmware-system-csi -l app=vsphere-csi-controller --timeout=60s
}

# Cluster API knows the annotation from v1.7.
# step: Ask Cluster API for a new node. It then waits for the old VM to go.
replace_machines() {
	capi=$(kubectl get deployments -A -l cluster.x-k8s.io/provider=cluster-api -o 'jsonpath={.items[0].spec.template.spec.containers[0].image}')
	for vm in $vms; do
		locate "$vm"
		case ${capi##*:} in
		v1.[0-6].*) kubectl delete machine -n "$namespace" "$name" --wait=false ;;
		*) kubectl annotate machine -n "$namespace" "$name" 'cluster.x-k8s.io/remediate-machine=""' ;;
		esac
	done
}

break_glass() { govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$folder"; }

# step: Give the permission back at once. It covers every VM of the tenant.
close_glass() { govc permissions.remove -principal "$GOVC_USERNAME" "$folder"; }

# step: Remove the cause. The administrator must break the glass for that, and unregistering keeps the disks.
remove_vms() {
	for vm in $vms; do
		locate "$vm"
		uuids="$uuids $(govc collect -s "$vm" summary.config.uuid)"
		break_glass
		govc vm.unregister "$vm"
		close_glass
	done
}

# Prints NAMESPACE NAME UUID for each attachment.
attachments() { kubectl get cnsnodevmattachments -A --no-headers -o custom-columns=:.metadata.namespace,:.metadata.name,:.spec.nodeuuid; }

# With the driver running, an attachment may go by itself between the list and the patch.
release() {
	kubectl patch cnsnodevmattachment "$2" -n "$1" -p '{"metadata":{"finalizers":[]}}' --type=merge ||
		[ -z "$(kubectl get cnsnodevmattachment "$2" -n "$1" --ignore-not-found)" ]
}

# step: No VM is left to detach from. Choose attachments by their node: in a flood the healthy ones have errors too.
# optional: once the Machine and its VM are gone, the restarted driver lets go of them itself.
release_attachments() {
	attachments | while read -r ns attachment uuid; do
		case "$uuids " in *" $uuid "*) release "$ns" "$attachment" ;; esac
	done
}

# step: Abandoned operations still hold every slot, and only a restart frees them. Any earlier, they would fill again.
restart_vpxd() {
	ssh -n vcenter service-control --stop vmware-vpxd
	ssh -n vcenter service-control --start vmware-vpxd
}

# step: Last, start the source again, with the replicas that it had.
# shellcheck disable=SC2086
start_csi() { kubectl scale $csi --replicas="$replicas"; }

remove_cause() {
	replace_machines
	remove_vms
	release_attachments
}

main() {
	diagnose
	[ -n "$vms" ] || return 0
	escalate_if_paused
	if flooded; then
		stop_csi
		remove_cause
		restart_vpxd
		start_csi
	else
		remove_cause
	fi
}

[ -n "${STEPS_ONLY:-}" ] || main
