#!/bin/sh
# post-start fails with "Failed Jobs: etcd", and members answer "tls: internal error".
set -eu

config=/var/vcap/jobs/etcd/config

report() { printf '{"cause":"%s","subject":"%s","evidence":"%s","escalate":%s}\n' "$1" "$2" "$3" "$4" >>"$RELAPSE_FINDINGS"; }

# Post-start asks the local member for its health, over a new connection.
healthy() { bosh ssh "$1" -c /var/vcap/jobs/etcd/bin/post-start; }

# Sets $sick to the masters whose member is unhealthy.
# step: The member list shows three started members, so ask each one for its health over a new connection.
diagnose() {
	etcdctl member list -w table
	sick=
	for master in master/0 master/1 master/2; do
		healthy "$master" || sick="$sick $master"
	done
}

# step: A restart reads the pair on disk. If that is bad the member will not come back, so look first.
# on: bad-keypair
escalate_if_keypair_is_bad() {
	bad=
	for master in $sick; do
		if [ "$(bosh ssh "$master" -c "openssl x509 -in $config/etcd.crt -noout -pubkey")" = "$(bosh ssh "$master" -c "sudo openssl pkey -in $config/etcd.key -pubout")" ]; then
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
	bosh ssh "$1" -c 'sudo monit stop etcd'
	bosh ssh "$1" -c 'sudo monit start etcd'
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
