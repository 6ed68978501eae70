package capture

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
)

const summaryFile = "relapse-capture.json"

// Summary stands beside the objects of relapse's own capture, and says what they cannot. Other tools ignore it.
type Summary struct {
	// Listed has the resources that were read in the whole cluster, also those with no objects.
	Listed []*metav1.APIResourceList `json:"listed"`
	// LeftOut has a sentence for each thing that was not saved.
	LeftOut []string `json:"leftOut"`
	// Redacted has the objects and logs from which a credential was taken.
	Redacted []string `json:"redacted"`
}

// note is a small file that is about the capture or the cluster.
type note struct {
	file
	data []byte
}

func (in *intake) capture() *Capture {
	c := &Capture{
		Layout: in.layout, Resources: map[schema.GroupKind]Resource{}, Problems: in.problems,
		objects: map[schema.GroupKind][]*Object{}, listed: map[schema.GroupKind]sets.Set[string]{}, logs: in.logs.byName,
	}
	var latest time.Time
	for key, p := range in.objects {
		c.objects[key.kind] = append(c.objects[key.kind], &p.Object)
		if p.latest.After(latest) {
			latest = p.latest
		}
	}
	for _, objects := range c.objects {
		slices.SortFunc(objects, compareObjects)
	}
	for _, n := range in.notes {
		if err := c.readNote(n); err != nil {
			c.Problems = append(c.Problems, Problem{File: n.name, Err: fmt.Errorf("the file does not parse: %w", err)})
		}
	}
	c.findResources(in.lists)
	c.findCoverage(in)
	if c.Ended.IsZero() {
		c.Began, c.Ended = latest, latest
	}
	if c.Version == "" {
		c.Version = c.newestKubelet()
	}
	return c
}

func (c *Capture) readNote(n note) error {
	switch n.note {
	case "timestamp":
		c.readTimes(string(n.data))
	case "version.json", "cluster_version.json":
		var v struct{ GitVersion, String string }
		// Other programs write a version.json too.
		if json.Unmarshal(n.data, &v) == nil {
			c.Version = cmp.Or(c.Version, v.GitVersion, v.String)
		}
	case "resources.json":
		var lists []*metav1.APIResourceList
		err := json.Unmarshal(n.data, &lists)
		c.addServed(lists)
		return err
	case summaryFile:
		var s Summary
		err := json.Unmarshal(n.data, &s)
		c.Layout = Own
		c.Lacks = slices.DeleteFunc(s.LeftOut, func(what string) bool { return what == valuesOfSecrets })
		for _, kind := range c.addServed(s.Listed) {
			c.cover(kind, "")
		}
		return err
	case "member_list.json", "alarm_list.json", "endpoint_status.json", "endpoint_health.json":
		return c.readEtcd(n)
	}
	return nil
}

func (c *Capture) readEtcd(n note) error {
	// etcdctl prints nothing when it fails.
	if len(bytes.TrimSpace(n.data)) == 0 {
		return nil
	}
	var e Etcd
	if c.Etcd != nil {
		e = *c.Etcd
	}
	parts := map[string]any{
		"member_list.json": &e.Members, "alarm_list.json": &e.Alarms, "endpoint_status.json": &e.Status, "endpoint_health.json": &e.Health,
	}
	if err := json.Unmarshal(n.data, parts[n.note]); err != nil {
		return err
	}
	e.Status = slices.DeleteFunc(e.Status, func(s EndpointStatus) bool { return s.Status == nil })
	c.Etcd = &e
	return nil
}

// timeLayout is how Go prints a time, which oc does when it begins and when it ends.
const timeLayout = "2006-01-02 15:04:05.999999999 -0700"

func (c *Capture) readTimes(lines string) {
	for line := range strings.Lines(lines) {
		words := strings.Fields(line)
		t, err := time.Parse(timeLayout, strings.Join(words[:min(3, len(words))], " "))
		if err != nil {
			continue
		}
		if c.Began.IsZero() || t.Before(c.Began) {
			c.Began = t.UTC()
		}
		if t.After(c.Ended) {
			c.Ended = t.UTC()
		}
	}
}

func (c *Capture) addServed(lists []*metav1.APIResourceList) (kinds []schema.GroupKind) {
	for _, l := range lists {
		if l == nil {
			continue
		}
		for _, r := range l.APIResources {
			kind := current(schema.FromAPIVersionAndKind(l.GroupVersion, r.Kind))
			// Discovery has the preferred version first.
			if _, known := c.Resources[kind.GroupKind()]; !known && !strings.Contains(r.Name, "/") {
				c.Resources[kind.GroupKind()] = Resource{kind, r.Name, r.Namespaced}
				kinds = append(kinds, kind.GroupKind())
			}
		}
	}
	return kinds
}

// definedBy is the resource of a CustomResourceDefinition, in the version that is stored.
func definedBy(o *Object) (r Resource, ok bool) {
	var definition struct {
		Spec struct {
			Group, Scope, Version string
			Names                 struct{ Kind, Plural string }
			Versions              []struct {
				Name    string
				Storage bool
			}
		}
	}
	err := json.Unmarshal(o.JSON, &definition)
	spec := definition.Spec
	r = Resource{schema.GroupVersionKind{Group: spec.Group, Version: spec.Version, Kind: spec.Names.Kind}, spec.Names.Plural,
		spec.Scope != "Cluster"}
	for _, v := range spec.Versions {
		if v.Storage {
			r.Version = v.Name
		}
	}
	return r, err == nil && r.Kind != ""
}

func (c *Capture) findResources(lists []list) {
	for _, o := range c.objects[Definitions] {
		if r, ok := definedBy(o); ok {
			c.Resources[r.GroupKind()] = r
		}
	}
	for _, l := range lists {
		if _, known := c.Resources[l.kind.GroupKind()]; !known && l.kind.Kind != "" {
			c.Resources[l.kind.GroupKind()] = Resource{l.kind, cmp.Or(l.resource.Resource, guessPlural(l.kind)), l.namespace != ""}
		}
	}
	for kind, objects := range c.objects {
		first := objects[0]
		plural := cmp.Or(c.Resources[kind].Plural, guessPlural(first.GroupVersionKind))
		c.Resources[kind] = Resource{first.GroupVersionKind, plural, first.Namespace != ""}
	}
}

func (c *Capture) cover(kind schema.GroupKind, namespace string) {
	if c.listed[kind] == nil {
		c.listed[kind] = sets.New[string]()
	}
	c.listed[kind].Insert(namespace)
}

func (c *Capture) findCoverage(in *intake) {
	kinds := map[schema.GroupResource]schema.GroupKind{}
	for kind, r := range c.Resources {
		kinds[schema.GroupResource{Group: r.Group, Resource: r.Plural}] = kind
	}
	for _, l := range in.lists {
		kind := cmp.Or(l.kind.GroupKind(), kinds[l.resource])
		if kind.Kind != "" && c.Resources[kind].Namespaced == (l.namespace != "") {
			c.cover(kind, l.namespace)
		}
	}
	if c.Layout == SupportBundle {
		c.doubtNamespaces()
		c.coverCustomResources(in)
	}
	if c.Covers(Namespaces, "") {
		for _, namespaces := range c.listed {
			if !slices.ContainsFunc(c.objects[Namespaces], func(o *Object) bool { return !namespaces.Has(o.Name) }) {
				namespaces.Insert("")
			}
		}
	}
}

// doubtNamespaces knows that a support bundle which was told to collect some namespaces lists no others.
func (c *Capture) doubtNamespaces() {
	for _, always := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic} {
		if !slices.ContainsFunc(c.objects[Namespaces], func(o *Object) bool { return o.Name == always }) {
			delete(c.listed, Namespaces)
		}
	}
}

// coverCustomResources knows that a support bundle has no file for a definition that has no objects.
func (c *Capture) coverCustomResources(in *intake) {
	const folder = "custom-resources/"
	failed := slices.ContainsFunc(in.notes, func(n note) bool {
		return strings.HasPrefix(n.note, "custom-resources") && len(bytes.TrimSpace(n.data)) > len("null")
	}) || slices.ContainsFunc(c.Problems, func(p Problem) bool { return strings.Contains(p.File, folder) })
	collected := slices.ContainsFunc(in.lists, func(l list) bool { return l.kind.Kind == "" })
	if failed || !collected {
		return
	}
	for _, o := range c.objects[Definitions] {
		r, _ := definedBy(o)
		if !r.Namespaced {
			c.cover(r.GroupKind(), "")
			continue
		}
		for namespace := range c.listed[Pods] {
			c.cover(r.GroupKind(), namespace)
		}
	}
}

func (c *Capture) newestKubelet() (newest string) {
	best := version.MajorMinor(0, 0)
	for _, o := range c.objects[Nodes] {
		var node corev1.Node
		_ = o.Decode(&node) // It was decoded when it was read.
		if v, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err == nil && v.GreaterThan(best) {
			best, newest = v, node.Status.NodeInfo.KubeletVersion
		}
	}
	return newest
}
