// Package clusteroperator reads and writes the status that the simulated OpenShift operators report.
package clusteroperator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
)

// The ClusterOperators of the webhook checker and of the installer.
const (
	Checker   = "kube-apiserver"
	Installer = "monitoring"
)

// DesiredUpgrade is an annotation on the installer's operator. It asks for the upgrade with that number to begin without a pause.
const DesiredUpgrade = "operator.openshift.io/desired-upgrade"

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
	// Blips counts the times that the checker went Degraded, and LastBlip has the message of the latest.
	// The installer has the checker's counts as they were when its latest upgrade began.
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
	obj := Named(name)
	if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return Status{}, err
	}
	return StatusOf(obj)
}

// StatusOf decodes an operator's status.
func StatusOf(obj *unstructured.Unstructured) (Status, error) {
	var parsed struct{ Status Status }
	err := manifest.Convert(obj, &parsed)
	return parsed.Status, err
}

// Await waits until an operator's status passes a check.
func Await(ctx context.Context, c client.WithWatch, name string, check func(Status) error) error {
	obj := Named(name)
	return kube.AwaitObject(ctx, c, obj, func(missing error) error {
		status, err := StatusOf(obj)
		if err := errors.Join(missing, err); err != nil {
			return err
		}
		return check(status)
	})
}

// Write replaces an operator's status.
func Write(ctx context.Context, c client.Client, name string, status Status) error {
	patch, err := json.Marshal([]jsonpatch.Operation{{Operation: "add", Path: "/status", Value: status}})
	if err != nil {
		return fmt.Errorf("encode the status of operator %s: %w", name, err)
	}
	return c.Status().Patch(ctx, Named(name), client.RawPatch(types.JSONPatchType, patch))
}
