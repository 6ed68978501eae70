#!/usr/bin/env bash
# Runs a command, and the Podman containers that it starts, in a new network namespace with no route out. Needs root.
# Start only one at a time. Podman has one DNS server, so the nodes in a second namespace cannot find each other.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
	exec unshare --net "$0" --inside "$@"
fi
shift
ip link set lo up
# kind mounts this into every node.
mkdir -p /lib/modules
CONTAINERS_CONF=$(cd "$(dirname "$0")" && pwd)/containers.conf exec "$@"
