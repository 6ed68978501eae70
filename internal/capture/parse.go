package capture

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Hidden is what a support bundle has in the place of a value that it has redacted, which may be any address.
const Hidden = "***HIDDEN***"

// parsed is an object with what decides between two copies of it.
type parsed struct {
	Object
	resourceVersion uint64
	saved           time.Time
	// latest is the last time at which the object says that something happened.
	latest time.Time
}

// toJSON also takes an item as split cuts it: with its dash, or with its comma.
func toJSON(data []byte, isItem bool) ([]byte, error) {
	trimmed := bytes.TrimSpace(data)
	if len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '[') {
		var compact bytes.Buffer
		err := json.Compact(&compact, bytes.TrimSuffix(trimmed, []byte(",")))
		return bytes.Clone(compact.Bytes()), err
	}
	if len(data) > largestObject {
		return nil, fmt.Errorf("it is larger than %d MiB", largestObject>>20)
	}
	// A support bundle is redacted as text, which leaves its mark unquoted, where YAML would take it for an alias.
	const plainMark = "xHIDDENxHIDDENx"
	marked := bytes.Contains(data, []byte(Hidden))
	if marked {
		data = bytes.ReplaceAll(data, []byte(Hidden), []byte(plainMark))
	}
	if mayHaveAlias(data) {
		if err := new(strictyaml.Expansion).Add(string(data)); err != nil {
			return nil, err
		}
	}
	converted, err := yaml.YAMLToJSON(data)
	if isItem && bytes.HasPrefix(converted, []byte("[")) {
		converted = converted[1 : len(converted)-1]
	}
	if marked {
		converted = bytes.ReplaceAll(converted, []byte(plainMark), []byte(Hidden))
	}
	return converted, err
}

var anchorName = regexp.MustCompile(`^[\w-]+`)

// mayHaveAlias spares nearly all YAML the second parse that bounds aliases.
func mayHaveAlias(data []byte) bool {
	after := func(mark string) sets.Set[string] {
		names := sets.New[string]()
		for _, rest, found := bytes.Cut(data, []byte(mark)); found; _, rest, found = bytes.Cut(rest, []byte(mark)) {
			names.Insert(string(anchorName.Find(rest[:min(len(rest), 16)])))
		}
		return names.Delete("")
	}
	return after("&").Intersection(after("*")).Len() > 0
}

// parseObject gives the kind of its list to an object that has none. With an error, it returns as much as it knows.
func parseObject(data []byte, kind schema.GroupVersionKind) (parsed, error) {
	var head metav1.PartialObjectMetadata
	err := utiljson.Unmarshal(data, &head)
	if head.Kind != "" && head.APIVersion != "" {
		kind = head.GroupVersionKind()
	}
	p := parsed{Object: Object{current(kind), head.Namespace, head.Name, head.UID, head.Labels, data, ""}}
	switch {
	case err != nil:
		return p, err
	case p.Name == "" || p.Kind == "" || p.Version == "":
		return p, errors.New("it is not a Kubernetes object: it lacks a kind or a name")
	case strings.ContainsAny(p.Namespace+p.Name, "/\x00"):
		return p, errors.New("no object can have this name")
	}
	if p.GroupVersionKind != head.GroupVersionKind() || p.GroupKind() == Secrets {
		if p.JSON, err = p.rewritten(kind); err != nil {
			return p, err
		}
	}
	p.resourceVersion, _ = strconv.ParseUint(head.ResourceVersion, 10, 64) // Without one, the file's time decides.
	p.mention(&head.CreationTimestamp)
	for _, write := range head.ManagedFields {
		p.mention(write.Time)
	}
	typed, err := scheme.Scheme.New(p.GroupVersionKind)
	if runtime.IsNotRegisteredError(err) {
		return p, nil
	}
	if err := utiljson.Unmarshal(p.JSON, typed); err != nil {
		return p, err
	}
	p.mentionAll(typed)
	return p, nil
}

func (p *parsed) rewritten(was schema.GroupVersionKind) ([]byte, error) {
	var fields map[string]any
	if err := utiljson.Unmarshal(p.JSON, &fields); err != nil {
		return nil, err
	}
	fields["apiVersion"], fields["kind"] = p.ToAPIVersionAndKind()
	if p.GroupKind() == Secrets {
		emptySecret(fields, isCertificate)
	}
	// An empty selector chose no pod in a budget of v1beta1, and chooses every pod in v1.
	if spec, _ := fields["spec"].(map[string]any); was.Kind == "PodDisruptionBudget" && was.Version == "v1beta1" {
		if selector, _ := spec["selector"].(map[string]any); len(selector) == 0 {
			delete(spec, "selector")
		}
	}
	return json.Marshal(fields)
}

// emptySecret leaves a Secret its keys, and the values that are to be kept.
func emptySecret(fields map[string]any, keep func(encoded string) bool) {
	data, _ := fields["data"].(map[string]any)
	for key, value := range data {
		if encoded, _ := value.(string); !keep(encoded) {
			data[key] = ""
		}
	}
	delete(fields, "stringData")
	metadata, _ := fields["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
}

func isCertificate(encoded string) bool {
	value, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && bytes.Contains(value, []byte("-----BEGIN CERTIFICATE-----")) && !bytes.Contains(value, []byte("PRIVATE KEY"))
}

func (p *parsed) mention(t *metav1.Time) {
	if t != nil && t.After(p.latest) {
		p.latest = t.UTC()
	}
}

func (p *parsed) mentionAll(typed runtime.Object) {
	switch o := typed.(type) {
	case *corev1.Event:
		p.mention(&o.LastTimestamp)
		if o.Series != nil {
			p.mention(&metav1.Time{Time: o.Series.LastObservedTime.Time})
		}
	case *coordinationv1.Lease:
		if o.Spec.RenewTime != nil {
			p.mention(&metav1.Time{Time: o.Spec.RenewTime.Time})
		}
	case *corev1.Node:
		for _, condition := range o.Status.Conditions {
			p.mention(&condition.LastHeartbeatTime)
			p.mention(&condition.LastTransitionTime)
		}
	case *corev1.Pod:
		for _, condition := range o.Status.Conditions {
			p.mention(&condition.LastTransitionTime)
		}
	}
}
