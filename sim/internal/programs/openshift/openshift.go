// Package openshift has stand-ins for two OpenShift operators: the installer of the
// monitoring stack, and the controller that checks whether webhooks can be reached.
package openshift

import (
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Images are the two operators.
var Images = []program.Image{
	{Name: "cluster-monitoring-operator", Tags: []string{"4.10"}, Main: runInstaller},
	{Name: "cluster-kube-apiserver-operator", Tags: []string{"4.10"}, Main: runChecker},
}

// registrationAnnotation numbers each time that the installer registers a webhook.
const registrationAnnotation = "operator.openshift.io/registration"
