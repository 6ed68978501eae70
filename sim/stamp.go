package sim

import (
	"runtime/debug"
	"strings"
	_ "unsafe" // For linkname.

	"k8s.io/component-base/version"
)

//go:linkname kubernetesVersion k8s.io/component-base/version.gitVersion
var kubernetesVersion string

// stampKubernetes gives the linked Kubernetes the version of its module. Without one, kubectl version fails.
func stampKubernetes() {
	info, ok := debug.ReadBuildInfo()
	if !ok || !strings.HasPrefix(kubernetesVersion, "v0.0.0") {
		return
	}
	for _, module := range info.Deps {
		if module.Path == "k8s.io/kubernetes" {
			kubernetesVersion = module.Version
			_ = version.SetDynamicVersion(module.Version) // It refuses only one that differs from the line above.
		}
	}
}
