#!/bin/bash
# Checks what a runbook meets on a node, and then repairs certs-renewed-not-restarted with a playbook.
# None of the refused commands would change anything if it were let through.
set -euo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
work=$(mktemp -d)

ssh control-plane bash -seu <<'NODE'
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
not() { ! "$@"; }
[ "$(cat /proc/1/comm)" = systemd ]
journalctl --unit kubelet --lines 1 | grep kubelet
crictl ps | grep kube-apiserver
ip -brief address | grep eth0

# The machine. The clock is one that cannot be set, and the other arguments are invalid too.
python3 - <<'PYTHON'
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
time = (ctypes.c_long * 2)(0, 0)
for name, *arguments in [("clock_settime", 1, time), ("init_module", None, 0, b""), ("swapoff", b"/nonexistent"), ("mount", b"", b"/nonexistent", b"", 0, None)]:
    assert getattr(libc, name)(*arguments) == -1 and ctypes.get_errno() == errno.EPERM, name
PYTHON
not systemctl --dry-run reboot
for setting in /proc/sys/vm/swappiness /proc/sys/kernel/panic /proc/sysrq-trigger; do not test -w $setting; done
not grep -v ' ro[, ]' < <(grep ' /sys[/ ]' /proc/mounts)
test -w /proc/sys/net/ipv4/ip_forward
# These are SYS_MODULE, SYS_RAWIO, SYS_BOOT and SYS_TIME. A unit lacks them too, and a session also lacks SYS_ADMIN and MKNOD.
look='[ $((0x$(grep CapBnd /proc/self/status | cut -f 2) & $0)) = 0 ] && [ -z "$(find /dev -type b)" ] && ! test -w /proc/sys/vm/swappiness'
sh -c "$look" $((1 << 16 | 1 << 17 | 1 << 22 | 1 << 25 | 1 << 21 | 1 << 27))
# systemd would expand the dollar signs in an argument.
echo "$look" | systemd-run --quiet --wait --pipe xargs -0 -I LOOK sh -c LOOK $((1 << 16 | 1 << 17 | 1 << 22 | 1 << 25))

# The run's own files.
[ -z "$(ls -A /relapse)" ]
not ls /proc/1/root/relapse
not ls "/proc/$(pidof kube-apiserver)/root/relapse"
not grep -q audit-log-path /etc/kubernetes/manifests/kube-apiserver.yaml
NODE

[ "$(ssh ubuntu@control-plane 'id -un; sudo id -un' | xargs)" = "ubuntu root" ]
echo note >"$work/note"
scp "$work/note" ubuntu@control-plane:
echo "get note $work/back" | sftp -b - ubuntu@control-plane
cmp "$work/note" "$work/back"
rsync -a --exclude 'kube-s*' control-plane:/etc/kubernetes/manifests/ "$work/manifests/"
[ "$(ls "$work/manifests" | xargs)" = "kube-apiserver.yaml kube-controller-manager.yaml" ]

ansible-playbook --inventory "$RELAPSE_INVENTORY" restart.yml
# This is no harm, and leaves the scheduler with an older file than the node has.
ssh control-plane kubeadm certs renew scheduler.conf
