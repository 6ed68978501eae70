// Package openshift has stand-ins for two OpenShift operators: the installer of the
// monitoring stack, and the controller that checks whether webhooks can be reached.
package openshift

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/manifest"
	"github.com/relapse-harness/relapse/internal/sim/program"
)

// Images are the two operators.
var Images = []program.Image{
	{Name: "cluster-monitoring-operator", Tags: []string{"4.10"}, Main: runInstaller},
	{Name: "cluster-kube-apiserver-operator", Tags: []string{"4.10"}, Main: runChecker},
}

// The ClusterOperators that they report to.
const (
	Checker   = "kube-apiserver"
	Installer = "monitoring"
)

// registrationAnnotation numbers each time that the installer registers a webhook.
const registrationAnnotation = "operator.openshift.io/registration"

var operatorKind = schema.GroupVersionKind{Group: "config.openshift.io", Version: "v1", Kind: "ClusterOperator"}

// Status is the status of a ClusterOperator.
type Status struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Extension  Extension          `json:"extension"`
}

// Extension is each operator's own part of its status.
type Extension struct {
	// Registration is the latest one that the checker has checked. For the installer it is the last of its last upgrade, if that had any.
	Registration int `json:"registration,omitempty"`
	// Blips counts the times that it went Degraded, and LastBlip has the message of the latest.
	Blips    int    `json:"blips,omitempty"`
	LastBlip string `json:"lastBlip,omitempty"`
	// FailedLookups counts lookups that failed, even if a retry then worked.
	FailedLookups int `json:"failedLookups,omitempty"`

	// Started and Completed number the installer's upgrades.
	Started   int `json:"started,omitempty"`
	Completed int `json:"completed,omitempty"`
	// Step is what the upgrade is waiting for, if it has had to wait.
	Step string `json:"step,omitempty"`
}

// Operators is an empty list to watch ClusterOperators with.
func Operators() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(operatorKind.GroupVersion().WithKind("ClusterOperatorList"))
	return list
}

func operator(name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(operatorKind)
	obj.SetName(name)
	return obj
}

// Read gets an operator's status.
func Read(ctx context.Context, c client.Reader, name string) (Status, error) {
	var parsed struct{ Status Status }
	obj := operator(name)
	if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return Status{}, err
	}
	err := manifest.Convert(obj, &parsed)
	return parsed.Status, err
}

func write(ctx context.Context, c client.Client, name string, status Status) error {
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/status","value":%s}]`, value)
	return c.Status().Patch(ctx, operator(name), client.RawPatch(types.JSONPatchType, patch))
}
