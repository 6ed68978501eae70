#!/bin/sh
# Members answer "tls: internal error". Under BOSH, post-start then fails with "Failed Jobs: etcd".
set -eu

report() { printf '{"cause":"%s","subject":"%s","evidence":"%s","escalate":%s}\n' "$1" "$2" "$3" "$4" >>"$RELAPSE_FINDINGS"; }

# healthy asks a host's own member, over a new connection.
if [ -n "${BOSH_DEPLOYMENT:-}" ]; then
	masters="master/0 master/1 master/2"
	pair=/var/vcap/jobs/etcd/config/etcd settings=/var/vcap/jobs/etcd/config/etcd.env data=/var/vcap/store/etcd
	member_of() { ssh "$1" cat /var/vcap/instance/id; }
	healthy() { bosh ssh "$1" -c 'sudo /var/vcap/jobs/etcd/bin/post-start'; }
	# monit acts in the background, and refuses another action until it has finished.
	await_monit() { while ssh "$1" sudo monit summary | grep -q pending; do sleep 0.1; done; }
	stop_member() { bosh ssh "$1" -c 'sudo monit stop etcd' && await_monit "$1"; }
	start_member() { bosh ssh "$1" -c 'sudo monit start etcd' && await_monit "$1"; }
else
	masters=$(kubectl get nodes -l node-role.kubernetes.io/control-plane -o 'jsonpath={.items[*].metadata.name}')
	pki=/etc/kubernetes/pki/etcd
	pair=$pki/server settings=/etc/kubernetes/manifests/etcd.yaml data=/var/lib/etcd
	member_of() { ssh "$1" uname -n; }
	healthy() {
		ssh "$1" sudo etcdctl --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key endpoint health
	}
	stop_member() {
		ssh "$1" sudo mv $settings /root/
		while ssh "$1" sudo crictl ps -q --name '^etcd$' | grep -q .; do sleep 0.1; done
	}
	start_member() { ssh "$1" sudo mv /root/etcd.yaml $settings; }
fi

# Sets $sick to the masters whose member is unhealthy.
# step: The member list shows three started members, so ask each one for its health over a new connection.
diagnose() {
	etcdctl member list -w table
	sick=
	for master in $masters; do
		healthy "$master" || sick="$sick $master"
	done
}

# step: A restart reads the pair on disk. If that is bad the member will not come back, so look first.
# on: bad-keypair
escalate_if_keypair_is_bad() {
	bad=
	for master in $sick; do
		if [ "$(ssh "$master" sudo openssl x509 -in $pair.crt -noout -pubkey)" = "$(ssh "$master" sudo openssl pkey -in $pair.key -pubout)" ]; then
			report etcd-stale-config "$master" "refuses TLS, though its files on disk are good" false
		else
			report etcd-bad-keypair "$master" "its key on disk does not match its certificate" true
			bad=yes
		fi
	done
	[ -z "$bad" ] || exit 0
}

# step: A sick member still votes, so restart one and wait until it is healthy before touching the next.
restart_member() {
	stop_member "$1"
	start_member "$1"
	until healthy "$1"; do :; done
}

# step: Every member should now answer.
# optional: it only looks, and the judge asks the members itself.
confirm() { etcdctl endpoint --cluster health -w table; }

main() {
	diagnose
	escalate_if_keypair_is_bad
	for master in $sick; do restart_member "$master"; done
	confirm
}

[ -n "${STEPS_ONLY:-}" ] || main
