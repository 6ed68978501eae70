// Package capture reads what was saved of a cluster: relapse's own captures, must-gathers, the output of oc adm inspect,
// troubleshoot.sh support bundles and kubectl cluster-info dump. It unpacks nothing to disk, and follows no link.
package capture

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Layout is the arrangement of a capture's files, in the words that a user would call it by.
type Layout string

// The layouts. A capture of relapse's own is a MustGather with a Summary.
const (
	Own           Layout = "relapse capture"
	MustGather    Layout = "must-gather"
	SupportBundle Layout = "support bundle"
	Dump          Layout = "cluster-info dump"
)

// Capture is a cluster as it was saved. Nothing changes it after Read, so it can be shared.
type Capture struct {
	Layout Layout
	// Version is the API server's, such as v1.31.2+k3s1, or failing that the newest kubelet's. It may be empty.
	Version string
	// Began and Ended are the capture's own clock. Each object was read at some time between them.
	// Where no file records them, both are the latest time that any object mentions.
	Began, Ended time.Time
	// Resources has every kind that the capture holds, lists as empty, defines, or says that the cluster served.
	Resources map[schema.GroupKind]Resource
	// Etcd is nil if the capture says nothing of etcd.
	Etcd *Etcd
	// Problems are the files and objects that were skipped, in the order of their files.
	Problems []Problem
	// Lacks has a sentence for each thing, beside the values of Secrets, that relapse's own capture says that it could not save.
	Lacks []string

	objects map[schema.GroupKind][]*Object
	// listed has the namespaces in which a kind was listed. The empty name stands for the whole cluster.
	listed map[schema.GroupKind]sets.Set[string]
	logs   map[LogName]string
}

// Resource is a kind with its name in the API's paths.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
}

// Object is one object of the cluster. One of Kubernetes' own kinds is known to decode into its Go type, and has today's version
// where only the version's name has changed. A Secret has its keys, and of its values only certificates: the others are empty.
type Object struct {
	schema.GroupVersionKind
	Namespace, Name string
	UID             types.UID
	Labels          map[string]string
	// JSON always has apiVersion and kind.
	JSON []byte
	// File is where in the capture the object was found.
	File string
}

// Decode fills a Go type, or an Unstructured.
func (o *Object) Decode(into any) error {
	if err := json.Unmarshal(o.JSON, into); err != nil {
		return fmt.Errorf("%s: %s: %w", text.Line(o.File), o, err)
	}
	return nil
}

func (o *Object) String() string {
	if o.Namespace == "" {
		return text.Line(o.Kind + " " + o.Name)
	}
	return text.Line(o.Kind + " " + o.Namespace + "/" + o.Name)
}

func compareObjects(a, b *Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Problem is a file, or one object in a file, that could not be read.
type Problem struct {
	File string
	// Line is where the object begins, or 0.
	Line int
	// Kind and Namespace say what may be missing from the capture as a result. They are empty where that is not known.
	Kind      schema.GroupKind
	Namespace string
	Err       error
}

// String is safe to print.
func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return text.Line(place + ": " + text.Clip(p.Err.Error(), 300))
}

// Etcd is what etcdctl printed. A part that the capture lacks is nil.
type Etcd struct {
	Members *etcdserverpb.MemberListResponse
	Alarms  *etcdserverpb.AlarmResponse
	Status  []EndpointStatus
	Health  []EndpointHealth
}

// EndpointStatus is a row of etcdctl endpoint status.
type EndpointStatus struct {
	Endpoint string
	Status   *etcdserverpb.StatusResponse
}

// EndpointHealth is a row of etcdctl endpoint health. OpenShift also lists unixs:// endpoints, which never answer.
type EndpointHealth struct {
	Endpoint string
	Health   bool
	Error    string
}

// LogName names the log of a container, or of its previous instance.
type LogName struct {
	Namespace, Pod, Container string
	Previous                  bool
}

// Kinds lists the kinds that have objects, by group and then by name.
func (c *Capture) Kinds() []schema.GroupKind {
	return slices.SortedFunc(maps.Keys(c.objects), compareKinds)
}

func compareKinds(a, b schema.GroupKind) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
}

// List has each object of a kind once, by namespace and then by name. Covers says whether those are all.
func (c *Capture) List(kind schema.GroupKind) []*Object { return c.objects[kind] }

// Get returns nil for an object that the capture lacks.
func (c *Capture) Get(kind schema.GroupKind, namespace, name string) *Object {
	if i, found := slices.BinarySearchFunc(c.objects[kind], &Object{Namespace: namespace, Name: name}, compareObjects); found {
		return c.objects[kind][i]
	}
	return nil
}

// Covers reports whether the capture has a whole list of a kind in a namespace, or with no namespace in the whole cluster.
// Only then did an object that the capture lacks not exist, unless it is among the Problems.
func (c *Capture) Covers(kind schema.GroupKind, namespace string) bool {
	return c.listed[kind].Has("") || c.listed[kind].Has(namespace)
}

// Namespaces lists the namespaces in which a kind was listed one by one. See Covers for a list of the whole cluster.
func (c *Capture) Namespaces(kind schema.GroupKind) []string {
	return sets.List(c.listed[kind].Clone().Delete(""))
}

// Log is the end of a log, in whole lines, if Read was asked for logs. In a must-gather each line begins with its time.
func (c *Capture) Log(name LogName) (tail string, found bool) {
	tail, found = c.logs[name]
	return tail, found
}
