#!/usr/bin/env bash
# Builds a kind node image from Debian's and conda-forge's packages, for sites that reach no image registry.
# Needs root, mmdebstrap, micromamba, Go, and Podman or Docker.
set -euo pipefail

image=${1:?usage: build.sh IMAGE}
version=${KUBERNETES_VERSION:-1.34.3}
here=$(cd "$(dirname "$0")" && pwd)
engine=${ENGINE:-$(command -v podman || command -v docker || true)}
for tool in mmdebstrap micromamba go "${engine:-podman}"; do
	command -v "$tool" >/dev/null || { echo "build.sh: install $tool first" >&2 && exit 2; }
done

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
root=$work/root
arch=$(dpkg --print-architecture)

micromamba create --quiet --yes --prefix "$work/conda" --channel conda-forge \
	"kubernetes-server=$version" "kubernetes-node=$version" "kubernetes-client=$version"
for_kubernetes=systemd,systemd-sysv,dbus,containerd,runc,iptables,nftables,iproute2,conntrack,containernetworking-plugins,kmod,procps,ethtool,hostname
for_runbooks=python3,sudo,openssl,ca-certificates,curl,jq,rsync,less,psmisc,iputils-ping,netcat-openbsd
mmdebstrap --quiet --variant=apt --include="$for_kubernetes,$for_runbooks" bookworm "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
# Neither Debian nor conda-forge has crictl.
CGO_ENABLED=0 GOBIN=$root/usr/bin go install -ldflags="-s -w -X sigs.k8s.io/cri-tools/pkg/version.Version=v${version%.*}.0" \
	"sigs.k8s.io/cri-tools/cmd/crictl@v${version%.*}.0"

cp -R "$here/root/." "$root/"
cp -L "$work"/conda/bin/{kubeadm,kubelet,kubectl} "$root/usr/bin/"
mkdir -p "$root"/{kind/images,opt/cni,etc/kubernetes/manifests,etc/cni/net.d}
ln -s /usr/lib/cni "$root/opt/cni/bin"
echo "v$version" >"$root/kind/version"
: >"$root/etc/machine-id"
systemctl --quiet --root "$root" enable containerd.service import-images.service kubelet.service 2>/dev/null ||
	chroot "$root" systemctl --quiet enable containerd.service import-images.service kubelet.service
# In a privileged container, these would act on the host.
for unit in getty@.service getty-static.service console-getty.service systemd-logind.service systemd-sysctl.service \
	systemd-modules-load.service systemd-binfmt.service fstrim.timer e2scrub_all.timer e2scrub_reap.service apt-daily.timer \
	apt-daily-upgrade.timer dpkg-db-backup.timer; do
	ln -sf /dev/null "$root/etc/systemd/system/$unit"
done

# pack NAME TAG ENTRYPOINT writes the folder $work/NAME as an image that a node imports when it boots.
pack() {
	local archive=$work/archive
	mkdir "$archive"
	tar -C "$work/$1" -cf "$archive/layer.tar" .
	printf '{"architecture":"%s","os":"linux","config":{"Env":["PATH=/usr/local/bin:/usr/sbin:/usr/bin"],"Entrypoint":%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
		"$arch" "$3" "$(sha256sum <"$archive/layer.tar" | cut -d' ' -f1)" >"$archive/config.json"
	printf '[{"Config":"config.json","RepoTags":["registry.k8s.io/%s:%s"],"Layers":["layer.tar"]}]' "$1" "$2" >"$archive/manifest.json"
	tar -C "$archive" -cf "$root/kind/images/$1.tar" manifest.json config.json layer.tar
	rm -r "$archive"
}

# borrow NAME PROGRAM... copies programs of the node into an image, with their libraries and the dynamic loader.
borrow() {
	local into=$work/$1 file
	shift
	for file in "$@" $(chroot "$root" ldd "$@" | grep -o '/[^ ]* (' | cut -d' ' -f1); do
		mkdir -p "$into${file%/*}"
		chroot "$root" cat "$file" >"$into$file"
		chmod 755 "$into$file"
	done
}

borrow pause /usr/bin/sleep
pack pause 3.10.1 '["/usr/bin/sleep","infinity"]'

borrow kube-proxy /usr/sbin/xtables-nft-multi /usr/sbin/conntrack
for name in iptables ip6tables; do
	for suffix in '' -save -restore; do ln -s xtables-nft-multi "$work/kube-proxy/usr/sbin/$name$suffix"; done
done
(cd "$root" && cp -a --parents usr/lib/*/xtables etc/protocols "$work/kube-proxy/" 2>/dev/null || true)
(cd "$root" && cp -L --parents lib/*/libm.so.6 "$work/kube-proxy/")

for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
	# ldd calls these static, but they ask for the loader.
	borrow "$name" /usr/bin/true
	# import-images puts the program in this file's place.
	install -D /dev/null "$work/$name/usr/local/bin/$name"
	install "$work/conda/bin/$name" "$root/kind/images/$name"
	pack "$name" "v$version" null
done

tar -C "$root" -c . | "$engine" import \
	--change 'ENTRYPOINT ["/usr/local/bin/entrypoint"]' --change 'STOPSIGNAL SIGRTMIN+3' \
	--change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' --change 'ENV container=docker' - "$image"
echo "built $image"
