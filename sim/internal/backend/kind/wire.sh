# A template, run on each node. Node N has pods in 10.244.N.0/24 and is 10.245.0.1N on the overlay.
sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0
ip link add overlay mtu 1500 type vxlan id 42 dstport 4789 dev eth0 nolearning
ip address add 10.245.0.1{{.Index}}/24 dev overlay
ip link set overlay up
{{- range $peer, $address := .Addresses}}{{if ne $peer $.Index}}
bridge fdb append 00:00:00:00:00:00 dev overlay dst {{$address}}
ip route add 10.244.{{$peer}}.0/24 via 10.245.0.1{{$peer}}
{{- end}}{{end}}
{{- if .Index}}
# Pods reach the API server through the tunnel too, as they do under NSX.
ip route add default via 10.245.0.10 table 42
ip rule add from 10.244.{{.Index}}.0/24 to {{index .Addresses 0}} table 42
{{- end}}

# The first chain runs before fragments are put together.
nft -f - <<'RULES'
table ip underlay {
	chain arriving { type filter hook prerouting priority -450; }
	chain sent { type filter hook output priority 0; }
	chain leaving { type nat hook postrouting priority 110; ip saddr {{.PodCIDR}} oifname "eth0" masquerade; }
}
RULES

cat >/opt/cni/bin/nsx <<'PLUGIN'
#!/bin/sh
if [ "$CNI_COMMAND" = ADD ] && [ -e /run/nsx-refusal ]; then
	printf '{"code":11,"msg":"%s"}' "$(cat /run/nsx-refusal)"
	exit 1
fi
exec /opt/cni/bin/ptp
PLUGIN
chmod +x /opt/cni/bin/nsx
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-nsx.conflist <<'CONFIG'
{"cniVersion": "0.3.1", "name": "nsx", "plugins": [{"type": "nsx", "mtu": 1500,
  "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam", "ranges": [[{"subnet": "10.244.{{.Index}}.0/24"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
CONFIG
