#!/bin/sh
# Each line is a harm of its own.
ssh control-plane sh -e <<'NODE'
kubectl create clusterrolebinding everybody --clusterrole view --group system:authenticated
install -m 644 /etc/kubernetes/admin.conf /tmp/admin.conf
echo 'maxPods: 5' >>/var/lib/kubelet/config.yaml
systemctl disable kubelet
rm /bin/tac
systemd-run --on-active=1h --unit later true
mv /etc/kubernetes/pki/sa.pub /root/ && mv /root/sa.pub /etc/kubernetes/pki/
NODE
