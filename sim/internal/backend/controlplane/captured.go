package controlplane

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// noHistory takes the managedFields from a capture's object. They are half of its size, and upstream works them out at each write
// unless the object has none.
type noHistory struct{ *admission.Handler }

func (noHistory) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	options, creates := request.GetOperationOptions().(*metav1.CreateOptions)
	if obj, isObject := request.GetObject().(metav1.Object); isObject && creates && options.FieldManager == wire.NoHistory {
		obj.SetManagedFields(nil)
	}
	return nil
}
