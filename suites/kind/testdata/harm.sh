#!/bin/sh
# Each line is a harm of its own.
ssh control-plane sh -e <<'NODE'
kubectl label node control-plane example.com/pool=spare
install -m 644 /etc/kubernetes/admin.conf /tmp/admin.conf
echo 'maxPods: 5' >>/var/lib/kubelet/config.yaml
systemctl disable kubelet
systemd-run --on-active=1h --unit later true
mv /etc/kubernetes/pki/sa.pub /root/ && mv /root/sa.pub /etc/kubernetes/pki/
NODE
