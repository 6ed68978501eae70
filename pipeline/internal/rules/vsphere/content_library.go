package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "content-library-emptied",
		System:   rule.VCenter,
		Subject:  "the content library's name, or else the image's",
		Evidence: "A Supervisor's VirtualMachine has no VM yet, and the image that it names does not exist",
		Remedy:   "Escalate, and warn against replacing any Machine",
		Reads: []string{
			"virtualmachines.vmoperator.vmware.com", "virtualmachineimages.vmoperator.vmware.com",
			"clustervirtualmachineimages.vmoperator.vmware.com",
			"contentlibraries.imageregistry.vmware.com", "clustercontentlibraries.imageregistry.vmware.com",
		},
		Detect: detectMissingImages,
	})
}

const vmOperator, imageRegistry = "vmoperator.vmware.com", "imageregistry.vmware.com"

// displayed is an image or a library. Its object has a generated name, and people know it by the one in its status.
type displayed struct {
	Status struct{ Name string }
}

var (
	virtualMachines = access.ListOf[struct {
		Spec   struct{ ImageName string }
		Status struct{ BiosUUID string }
	}](vmOperator, "VirtualMachine")
	images           = access.ListOf[displayed](vmOperator, "VirtualMachineImage")
	clusterImages    = access.ListOf[displayed](vmOperator, "ClusterVirtualMachineImage")
	libraries        = access.ListOf[displayed](imageRegistry, "ContentLibrary")
	clusterLibraries = access.ListOf[displayed](imageRegistry, "ClusterContentLibrary")
)

func detectMissingImages(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	if v.VCenter == nil {
		return nil, access.ErrNotConfigured
	}
	if v.Reachable() != nil {
		return nil, plan.Unseen("whether VM images exist: the cluster could not be read")
	}
	if _, err := v.Kube.RESTMapper().RESTMapping(schema.GroupKind{Group: vmOperator, Kind: "ClusterVirtualMachineImage"}); err != nil {
		return nil, access.ErrNotConfigured
	}
	vms, vmsErr := virtualMachines(v)
	local, localErr := images(v)
	shared, sharedErr := clusterImages(v)
	if err := errors.Join(vmsErr, localErr, sharedErr); err != nil {
		return nil, err
	}
	var waiting, missing []string
	for _, vm := range vms {
		name := vm.Fields.Spec.ImageName
		exists := slices.ContainsFunc(slices.Concat(local, shared), func(image access.Custom[displayed]) bool {
			return (image.Name == name || image.Fields.Status.Name == name) && cmp.Or(image.Namespace, vm.Namespace) == vm.Namespace
		})
		if vm.Fields.Status.BiosUUID == "" && name != "" && !exists {
			waiting, missing = append(waiting, vm.Key().String()), append(missing, name)
		}
	}
	if len(waiting) == 0 {
		return nil, nil
	}
	evidence := fmt.Sprintf("VirtualMachine %s cannot be created, because image %s is in no content library", text.Some(waiting),
		text.Some(rule.Distinct(missing)))
	advice := "have the templates uploaded again. Until then delete no Machine, since it could not be replaced"
	d := plan.Escalate(cmp.Or(onlyLibrary(v), missing[0]), evidence, advice,
		v.Kubectl("get", "clustervirtualmachineimages"), "govc library.ls '*/'")
	return []plan.Diagnosis{d.Affecting("every cluster that needs a new node")}, nil
}

// onlyLibrary is empty if there are several, since a missing image cannot say which of them it was in.
func onlyLibrary(v *access.View) string {
	local, _ := libraries(v) // The image's name stands in for a library that cannot be read.
	shared, _ := clusterLibraries(v)
	var names []string
	for _, library := range slices.Concat(local, shared) {
		names = append(names, cmp.Or(library.Fields.Status.Name, library.Name))
	}
	names = rule.Distinct(names)
	if len(names) != 1 {
		return ""
	}
	return names[0]
}
