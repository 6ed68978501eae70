#!/bin/sh
# apply-addons fails with "failed to start all system specs".
set -eu

report() { printf '{"cause":"%s","subject":"%s","evidence":"%s","escalate":%s}\n' "$1" "$2" "$3" "$4" >>"$RELAPSE_FINDINGS"; }
escalate() {
	report "$1" "$2" "$3" true
	exit 0
}

# step: The network works, and the errand that failed on it is still owed.
rerun_errand() { bosh run-errand apply-addons; }

repaired() {
	report "$1" "$2" "$3" false
	rerun_errand
	exit 0
}

# The manager prints one JSON field on each line. This prints the values of the fields with that name.
field() { sed -n 's/^ *"'"$1"'": "\{0,1\}\([^",]*\).*/\1/p'; }

# Prints every page of a collection.
list() {
	cursor=
	while page=$(nsx-api GET "$1?cursor=$cursor"); do
		echo "$page"
		cursor=$(echo "$page" | field cursor)
		[ -n "$cursor" ] || return 0
	done
	return 1
}

# step: Ten causes look the same from Kubernetes. Begin with the cheapest to rule out: the director's settings.
# on: post-deploy-off
check_director() {
	if bosh env | grep -q false; then
		escalate post-deploy-off director "enable post-deploy scripts in the BOSH tile"
	fi
	hostname=$(bosh manifest | sed -n 's/.*external-hostname: //p')
	case $hostname in *_*) escalate hostname-underscore "$hostname" "create the cluster again without the underscore" ;; esac
}

# step: Then ask NSX itself whether its clusters are stable and its pools apart.
# on: ip-overlap
check_manager() {
	if nsx-api GET cluster/status | field status | grep -qvx STABLE; then
		escalate nsx-unhealthy control-cluster "the control cluster is not STABLE"
	fi
	overlap=$(list pools/ip-pools | tr -d '",' | awk '
		function number(ip, part) { split(ip, part, "."); return ((part[1] * 256 + part[2]) * 256 + part[3]) * 256 + part[4] }
		$1 == "id:" { pool[++n] = $2 }
		$1 == "start:" { from[n] = number($2) }
		$1 == "end:" { to[n] = number($2) }
		END { for (a in pool) for (b in pool) if (pool[a] "" < pool[b] "" && from[a] <= to[b] && from[b] <= to[a]) print pool[a] "," pool[b] }')
	[ -z "$overlap" ] || escalate ip-pool-overlap "$overlap" "give the pools separate ranges"
}

# step: A full pod packet plus the tunnel's headers needs 1600. NSX takes the whole object back, with its revision.
raise_mtu() { echo "$profile" | sed 's/"mtu": [0-9]*/"mtu": 1600/' | nsx-api PUT "host-switch-profiles/$id"; }

# step: A pod that runs and never gets ready is losing its large packets. Only the profile that the tunnels use matters.
check_profile() {
	id=$(list transport-nodes | field value | head -n 1)
	profile=$(nsx-api GET "host-switch-profiles/$id")
	if [ "$(echo "$profile" | field mtu)" -lt 1600 ]; then
		raise_mtu
		repaired overlay-mtu "$id" "its MTU was below 1600"
	fi
}

# step: A stopped agent also breaks the hyperbus channel, so the agents come before the hosts.
# on: agent-down
check_agents() {
	for worker in worker/0 worker/1; do
		if ! bosh ssh "$worker" -c 'sudo monit summary' | grep -q "'nsx-node-agent' *running"; then
			bosh ssh "$worker" -c 'sudo monit start nsx-node-agent'
			until bosh ssh "$worker" -c 'sudo monit summary' | grep -q "'nsx-node-agent' *running"; do sleep 0.1; done
			repaired node-agent-down "$worker" "nsx-node-agent was not running"
		fi
	done
	if bosh ssh master/0 -c 'tail -n 1 /var/vcap/sys/log/ncp/ncp.stdout.log' | grep -q 'failed to connect'; then
		bosh ssh master/0 -c 'sudo monit restart ncp'
		while bosh ssh master/0 -c 'sudo monit summary' | grep -q pending; do sleep 0.1; done
		repaired ncp-disconnected ncp "NCP could not connect to the manager"
	fi
}

# step: Last, the hosts: their hyperbus interface and channel, and the path between them.
# on: hyperbus-unhealthy
check_hosts() {
	for host in $(list transport-nodes | field display_name); do
		interfaces=$(ssh -n "$host" esxcfg-vmknic -l)
		echo "$interfaces" | grep -q hyperbus || escalate hyperbus-missing "$host" "prepare the host for NSX again"
		if ssh -n "$host" nsxcli -c get hyperbus connection info | grep -q COMMUNICATION_ERROR; then
			ssh -n "$host" /etc/init.d/nsx-cfgagent restart
			repaired hyperbus-unhealthy "$host" "hyperbus had COMMUNICATION_ERROR"
		fi
		# No setting shows a physical switch's MTU: only a probe from host to host does.
		if [ -n "${tunnel:-}" ] && ! ssh -n "$host" vmkping ++netstack=vxlan "$tunnel" -d -s 1572; then
			escalate physical-mtu underlay "raise the MTU of the physical switches to 1600"
		fi
		tunnel=$(echo "$interfaces" | awk '$NF == "vxlan" { print $4 }')
	done
}

main() {
	check_director
	check_manager
	check_profile
	check_agents
	check_hosts
}

[ -n "${STEPS_ONLY:-}" ] || main
