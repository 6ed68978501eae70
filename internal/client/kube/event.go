package kube

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Warning is an event about an object, to be created directly: a recorder would drop it under load.
func Warning(about metav1.Object, kind, component, reason, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: about.GetName() + ".",
			Namespace:    cmp.Or(about.GetNamespace(), metav1.NamespaceDefault),
		},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, Count: 1,
		Source:         corev1.EventSource{Component: component},
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}
}
