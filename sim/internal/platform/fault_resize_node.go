package platform

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

type resizeArguments struct {
	Node   string `json:"node" jsonschema_description:"The node's name, such as worker-0."`
	CPUs   int    `json:"cpus,omitempty" jsonschema:"minimum=1" jsonschema_description:"How many it has, in place of 16."`
	Memory string `json:"memory,omitempty" jsonschema_description:"Its memory, in place of 64Gi."`
	Disk   string `json:"disk,omitempty" jsonschema_description:"Its disk, in place of 100Gi."`
}

func (a resizeArguments) size() (corev1.ResourceList, error) {
	size := corev1.ResourceList{}
	if a.CPUs > 0 {
		size[corev1.ResourceCPU] = *resource.NewQuantity(int64(a.CPUs), resource.DecimalSI)
	}
	for name, written := range map[corev1.ResourceName]string{corev1.ResourceMemory: a.Memory, corev1.ResourceEphemeralStorage: a.Disk} {
		if written == "" {
			continue
		}
		quantity, err := resource.ParseQuantity(written)
		if err != nil || quantity.Sign() <= 0 || quantity.Cmp(resource.MustParse("1Pi")) > 0 {
			return nil, fmt.Errorf("%q is not a size such as 8Gi", written)
		}
		size[name] = quantity
	}
	return size, nil
}

var _ = addFault(fault[resizeArguments]{
	name:     "resize-node",
	doc:      "Gives a node another size, in setup or as the fault. The scheduler, the kubelet's evictions and df all go by it.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a resizeArguments) (string, error) {
		size, err := a.size()
		if err != nil {
			return "", err
		}
		return a.Node, p.simulated.ResizeNode(a.Node, size)
	},
})
