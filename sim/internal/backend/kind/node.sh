# A template, run on each node before kubeadm. It makes the container more like a machine that people log in to.

# The engine mounts these, so that sed -i would fail on them.
for file in /etc/hostname /etc/hosts /etc/resolv.conf; do
	cp "$file" "$file.copy"
	umount "$file" || true
	mv "$file.copy" "$file"
done
echo {{.Name}} >/etc/hostname
hostname {{.Name}}
{{- range .Nodes}}
echo '{{.}}' >>/etc/hosts
{{- end}}

if command -v sudo >/dev/null; then
	echo 'ALL ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/everybody
else
	install -D -m 4755 "$(command -v setpriv)" /usr/local/libexec/become
	install -m 755 {{.Private}}/sudo /usr/local/bin/sudo
fi

# A session can have systemd start a program, so a unit is kept from the machine too. The kubelet and containerd need more.
units=/run/systemd/system
mkdir -p $units/service.d $units/kubelet.service.d $units/containerd.service.d
cat >$units/service.d/shared-kernel.conf <<'UNIT'
{{.SharedKernel -}}
CapabilityBoundingSet=~CAP_SYS_BOOT CAP_SYS_MODULE CAP_SYS_RAWIO CAP_SYS_TIME
PrivateDevices=yes
ProtectKernelTunables=yes
UNIT
tee $units/kubelet.service.d/shared-kernel.conf >$units/containerd.service.d/shared-kernel.conf <<'UNIT'
{{.SharedKernel -}}
UNIT
for target in kexec poweroff reboot sleep; do ln -s /dev/null $units/$target.target; done
