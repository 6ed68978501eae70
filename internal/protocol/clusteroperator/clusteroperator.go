// Package clusteroperator reads and writes the status that the simulated OpenShift operators report.
package clusteroperator

import (
	"context"
	"encoding/json"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
)

// The ClusterOperators of the webhook checker and of the installer.
const (
	Checker   = "kube-apiserver"
	Installer = "monitoring"
)

// Kind is the group, version and kind of a ClusterOperator.
var Kind = schema.GroupVersionKind{Group: "config.openshift.io", Version: "v1", Kind: "ClusterOperator"}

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

// List is an empty list to watch ClusterOperators with.
func List() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(Kind.GroupVersion().WithKind("ClusterOperatorList"))
	return list
}

// Named is an object that only names an operator.
func Named(name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(Kind)
	obj.SetName(name)
	return obj
}

// Read gets an operator's status.
func Read(ctx context.Context, c client.Reader, name string) (Status, error) {
	var parsed struct{ Status Status }
	obj := Named(name)
	if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return Status{}, err
	}
	err := manifest.Convert(obj, &parsed)
	return parsed.Status, err
}

// Write replaces an operator's status.
func Write(ctx context.Context, c client.Client, name string, status Status) error {
	patch, err := json.Marshal([]jsonpatch.Operation{{Operation: "add", Path: "/status", Value: status}})
	if err != nil {
		return fmt.Errorf("encode the status of operator %s: %w", name, err)
	}
	return c.Status().Patch(ctx, Named(name), client.RawPatch(types.JSONPatchType, patch))
}
