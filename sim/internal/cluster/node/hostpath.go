package node

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// setUpHostPath checks the path's type, as the kubelet's volume plugin does.
func (p *pod) setUpHostPath(source *corev1.HostPathVolumeSource) (*volume, error) {
	n, name := p.node, path.Clean("/"+source.Path)
	files := n.host.Load()
	found, missing := files.Stat(name)
	kind := ptr.Deref(source.Type, corev1.HostPathUnset)
	wanted := map[corev1.HostPathType]string{
		corev1.HostPathDirectory: "directory", corev1.HostPathDirectoryOrCreate: "directory",
		corev1.HostPathFile: "file", corev1.HostPathFileOrCreate: "file",
	}[kind]
	switch {
	case wanted == "", missing != nil && kind == corev1.HostPathDirectoryOrCreate:
	case missing == nil && found.IsDir() && wanted == "file":
		return nil, fmt.Errorf("hostPath type check failed: %s is not a file, it's a Directory", name)
	case missing == nil && !found.IsDir() && wanted == "directory":
		return nil, fmt.Errorf("hostPath type check failed: %s is not a directory, it's a File", name)
	case missing == nil:
	case kind != corev1.HostPathFileOrCreate && p.knowsItsNode(name):
		return nil, fmt.Errorf("hostPath type check failed, %[1]s is not a %s, unable to determine its type: path %[1]q does not exist",
			name, wanted)
	case wanted == "file":
		if err := shell.WriteFile(files, name, nil); err != nil {
			return nil, err
		}
	}
	return n.Disks.onNode(n.name, name, "", false), nil
}

// knowsItsNode is false where a real node may well have a path that the simulated host lacks: in a system folder, and for the
// pod of a site's add-on.
func (p *pod) knowsItsNode(name string) bool {
	foreign := slices.ContainsFunc(p.latest.Load().Spec.Containers, func(c corev1.Container) bool { return fixture.Idles(&c) })
	return fixture.HoldsData(name) && !foreign
}
