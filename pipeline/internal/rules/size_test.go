package rules_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// pages serves a list in pages of 500, in protobuf as an API server does.
func pages[L client.ObjectList](b *testing.B, count int, page func(from int) L) http.HandlerFunc {
	var encoded [][]byte
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	for from := 0; from < count; from += 500 {
		list := page(from)
		list.SetResourceVersion("1")
		if from+500 < count {
			list.SetContinue(strconv.Itoa(len(encoded) + 1))
		}
		data, err := runtime.Encode(encoder, list)
		if err != nil {
			b.Fatal(err)
		}
		encoded = append(encoded, data)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		number, _ := strconv.Atoi(r.URL.Query().Get("continue"))
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_, _ = w.Write(encoded[number])
	}
}

// largePod has the bulk of a real pod: variables, mounts and managed fields.
func largePod(n int) corev1.Pod {
	container := corev1.Container{Name: "main", Image: "registry.example/team/app:1.2.3"}
	for i := range 20 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: strings.Repeat("v", 40)})
	}
	pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: fmt.Sprint("node-", n%500), Containers: []corev1.Container{container, container}}}
	pod.Name, pod.Namespace = fmt.Sprint("app-", n), fmt.Sprint("tenant-", n/100)
	pod.Labels = map[string]string{"app": fmt.Sprint("app-", n/10), appsv1.DefaultDeploymentUniqueLabelKey: "hash"}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: fmt.Sprint("app-", n/10, "-hash"), Controller: new(true)}}
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: strings.Repeat("m", 4000)}}
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", Ready: true}, {Name: "side", Ready: true}},
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	return pod
}

// BenchmarkLook measures the rules alone, on 500 nodes and 10,000 pods. BenchmarkDoctor in suites has a real API server.
func BenchmarkLook(b *testing.B) {
	lists := paths{
		"/api/v1/pods": pages(b, 10_000, func(from int) *corev1.PodList {
			list := &corev1.PodList{}
			for i := range 500 {
				list.Items = append(list.Items, largePod(from+i))
			}
			return list
		}),
		"/api/v1/nodes": pages(b, 500, func(int) *corev1.NodeList {
			list := &corev1.NodeList{Items: make([]corev1.Node, 500)}
			for i := range list.Items {
				list.Items[i].Name = fmt.Sprint("node-", i)
				list.Items[i].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			}
			return list
		}),
	}
	for b.Loop() {
		server := ruletest.Cluster{Paths: lists}.Start(b)
		if s := survey.Take(b.Context(), server.Systems, rules.All(), time.Minute); len(s.Diagnoses) > 0 || s.Incomplete() {
			b.Fatal(findings(s), s.NotChecked)
		}
	}
}
