package dns

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestReplicasFollowTheClustersSize(t *testing.T) {
	for nodes, want := range map[int]int32{1: 1, 2: 2, 32: 2, 33: 3} {
		if got := replicasFor(slices.Repeat([]*corev1.Node{{}}, nodes)); got != want {
			t.Errorf("%d nodes get %d replicas, want %d", nodes, got, want)
		}
	}
}
