package capture

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	// sigs.k8s.io/yaml parses its own JSON as YAML, and so refuses a text with a control character.
	"go.yaml.in/yaml/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// The bounds on the load that a capture adds to a cluster. It sends one request at a time.
const (
	requestRate, requestBurst = 20, 40
	pageSize                  = 250
	// smallPage is for the kinds whose objects can each take a megabyte.
	smallPage = 40
)

const valuesOfSecrets = "the values of all Secrets"

var events = schema.GroupKind{Kind: "Event"}

// Source is a cluster that is to be saved.
type Source struct {
	Config *rest.Config
	// Namespaces are the only ones to read. Without any, all are read that the user may read.
	Namespaces []string
	// Now is the cluster's clock.
	Now func() time.Time
}

// Saved is what Save did.
type Saved struct {
	Summary
	Objects, Logs int
}

type saver struct {
	Source
	Saved
	api     *kubernetes.Clientset
	objects *dynamic.DynamicClient
	archive *tar.Writer
	scrub   *scrubber
	// listings are all that has been read.
	listings []listing
	failing  []*corev1.Pod
	// denied has the resources that the user may not list.
	denied []string
}

// Save writes a cluster as a tar.gz in the layout of oc adm inspect. It only lists and gets.
// What the server refuses or cannot list is left out, and named in the summary. To lose the server itself is an error.
func Save(ctx context.Context, from Source, out io.Writer) (Saved, error) {
	config := rest.CopyConfig(from.Config)
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(requestRate, requestBurst)
	packed := gzip.NewWriter(out)
	s := &saver{Source: from, archive: tar.NewWriter(packed), scrub: newScrubber()}
	var err error
	if s.api, err = kubernetes.NewForConfig(config); err != nil {
		return Saved{}, err
	}
	if s.objects, err = dynamic.NewForConfig(config); err != nil {
		return Saved{}, err
	}
	if err := s.saveAll(ctx); err != nil {
		return Saved{}, err
	}
	return s.Saved, errors.Join(s.archive.Close(), packed.Close())
}

func (s *saver) saveAll(ctx context.Context) error {
	began := s.Now()
	version, err := s.api.RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("reading the server's version: %w", err)
	}
	resources, err := s.discover(ctx)
	if err != nil {
		return err
	}
	if err := s.chooseNamespaces(ctx); err != nil {
		return err
	}
	for _, r := range resources {
		if err := s.readResource(ctx, r); err != nil {
			return err
		}
	}
	// A credential that one object gives away can stand in any other, so nothing is written until all have been read.
	s.scrub.learn()
	for _, l := range s.listings {
		if err := s.writeListing(l); err != nil {
			return err
		}
	}
	if s.Objects == 0 {
		return errors.New("this user may list nothing: bind the role in deploy/capture-role.yaml, or give --namespace")
	}
	if len(s.denied) > 0 {
		s.LeftOut = slices.Insert(s.LeftOut, 0, "what this user may not list: "+strings.Join(s.denied, ", "))
	}
	if err := s.saveLogs(ctx); err != nil {
		return err
	}
	s.LeftOut = slices.Insert(s.LeftOut, 0, valuesOfSecrets)
	summary, err := json.MarshalIndent(s.Summary, "", "  ")
	if err != nil {
		return err
	}
	times := began.Format(timeLayout+" MST\n") + s.Now().Format(timeLayout+" MST\n")
	return errors.Join(s.write("version.json", version), s.write("timestamp", []byte(times)), s.write(summaryFile, summary))
}

// discover lists the resources that hold objects. One that cannot be watched, such as a pod's metrics, is only a view.
func (s *saver) discover(ctx context.Context) (resources []Resource, err error) {
	lists, err := discovery.ServerPreferredResourcesWithContext(ctx, s.api.DiscoveryClient)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version, cause := range partial.Groups {
			s.leaveOut("%s, whose server does not answer: %v", version, cause)
		}
		slices.Sort(s.LeftOut)
	} else if err != nil {
		return nil, fmt.Errorf("discovering the cluster's resources: %w", err)
	}
	for _, list := range lists {
		for _, r := range list.APIResources {
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind)
			if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch") && kind.Group != "events.k8s.io" {
				resources = append(resources, Resource{kind, r.Name, r.Namespaced})
			}
		}
	}
	// A Secret's name is no credential, so those come first. Events come last, so that they cover all that the objects show.
	rank := map[schema.GroupKind]int{Secrets: -1, events: 1}
	slices.SortFunc(resources, func(a, b Resource) int {
		return cmp.Or(rank[a.GroupKind()]-rank[b.GroupKind()], compareKinds(a.GroupKind(), b.GroupKind()))
	})
	return resources, nil
}

// chooseNamespaces finds the namespaces of a user who may not read the whole cluster.
func (s *saver) chooseNamespaces(ctx context.Context) error {
	denied := func(namespace string) bool {
		_, err := s.api.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		return apierrors.IsForbidden(err)
	}
	if len(s.Namespaces) == 0 && denied(metav1.NamespaceAll) {
		all, err := s.api.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			return s.tolerate(ctx, err)
		}
		for _, namespace := range all.Items {
			if !denied(namespace.Name) {
				s.Namespaces = append(s.Namespaces, namespace.Name)
			}
		}
	}
	if len(s.Namespaces) > 0 {
		s.Namespaces = slices.Compact(slices.Sorted(slices.Values(s.Namespaces)))
		s.leaveOut("every namespace but %s", strings.Join(s.Namespaces, ", "))
	}
	return nil
}

func (s *saver) leaveOut(format string, args ...any) {
	s.LeftOut = append(s.LeftOut, s.scrub.text(fmt.Sprintf(format, args...)))
}

// tolerate returns an error only if the capture cannot go on.
func (s *saver) tolerate(ctx context.Context, err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	if err := s.api.RESTClient().Get().AbsPath("/api").Do(ctx).Error(); err != nil {
		return fmt.Errorf("the API server no longer answers: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// listing is the objects of one resource, in one namespace or in all.
type listing struct {
	Resource
	scope string
	// objects are JSON, and still have their credentials.
	objects [][]byte
}

func (s *saver) readResource(ctx context.Context, r Resource) error {
	scopes := []string{metav1.NamespaceAll}
	if r.Namespaced && len(s.Namespaces) > 0 {
		scopes = s.Namespaces
	}
	for _, scope := range scopes {
		l := listing{Resource: r, scope: scope}
		err := s.list(ctx, r, scope, func(obj *unstructured.Unstructured) error { return s.keep(&l, obj) })
		if err == nil {
			s.listings = append(s.listings, l)
		} else if err := s.noteFailure(ctx, r, scope, err); err != nil {
			return err
		}
	}
	return nil
}

// keep also shows the object's credentials to the scrubber.
func (s *saver) keep(l *listing, obj *unstructured.Unstructured) error {
	name, namespace := obj.GetName(), obj.GetNamespace()
	if name == "" || len(content.IsPathSegmentName(name))+len(content.IsPathSegmentName(namespace)) > 0 {
		return fmt.Errorf("it has an object with the name %q", path.Join(namespace, name))
	}
	obj.SetGroupVersionKind(l.GroupVersionKind)
	data, err := obj.MarshalJSON()
	if err != nil {
		return fmt.Errorf("encoding %s: %w", name, err)
	}
	l.objects = append(l.objects, data)
	s.scrub.object(obj.Object)
	return nil
}

func (s *saver) writeListing(l listing) error {
	files := map[string]*bytes.Buffer{}
	if l.scope == metav1.NamespaceAll {
		listed := metav1.APIResource{Name: l.Plural, Kind: l.Kind, Namespaced: l.Namespaced}
		s.Listed = append(s.Listed, &metav1.APIResourceList{GroupVersion: l.GroupVersion().String(), APIResources: []metav1.APIResource{listed}})
	} else {
		files[listPath(l.Resource, l.scope)] = &bytes.Buffer{}
	}
	for _, data := range l.objects {
		obj := &unstructured.Unstructured{}
		if err := utiljson.Unmarshal(data, &obj.Object); err != nil {
			return fmt.Errorf("decoding a %s: %w", l.Kind, err)
		}
		if err := s.add(files, l.Resource, obj); err != nil {
			return err
		}
	}
	s.Objects += len(l.objects)
	return s.writeObjects(l.Resource, files)
}

func (s *saver) noteFailure(ctx context.Context, r Resource, scope string, err error) error {
	name := schema.GroupResource{Group: r.Group, Resource: r.Plural}.String()
	if scope != metav1.NamespaceAll {
		name += " in " + scope
	}
	if apierrors.IsForbidden(err) {
		s.denied = append(s.denied, name)
	} else {
		s.leaveOut("%s, which could not be listed: %v", name, err)
	}
	return s.tolerate(ctx, err)
}

func (s *saver) list(ctx context.Context, r Resource, scope string, each func(*unstructured.Unstructured) error) error {
	options := metav1.ListOptions{Limit: pageSize}
	if slices.Contains([]string{"Secret", "ConfigMap", Definitions.Kind}, r.Kind) {
		options.Limit = smallPage
	}
	for seen := map[string]bool{}; !seen[options.Continue]; {
		seen[options.Continue] = true
		page, err := s.objects.Resource(r.GroupVersion().WithResource(r.Plural)).Namespace(scope).List(ctx, options)
		// A list that outlasts etcd's history can go on from a later revision.
		if expired, ok := errors.AsType[*apierrors.StatusError](err); ok && expired.ErrStatus.Continue != "" {
			options.Continue = expired.ErrStatus.Continue
			continue
		}
		if err != nil {
			return err
		}
		for i := range page.Items {
			if err := each(&page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
	return errors.New("its pages repeat themselves")
}

func listPath(r Resource, namespace string) string {
	return path.Join("namespaces", namespace, cmp.Or(r.Group, "core"), r.Plural+".yaml")
}

// add puts an object in its file: a namespace has one list of each kind, and any other object stands alone.
func (s *saver) add(files map[string]*bytes.Buffer, r Resource, obj *unstructured.Unstructured) error {
	name, namespace := obj.GetName(), obj.GetNamespace()
	if fields := s.scrub.object(obj.Object); len(fields) > 0 {
		s.Redacted = append(s.Redacted, fmt.Sprintf("%s %s, under %s", r.Kind, path.Join(namespace, name), text.Some(fields)))
	}
	var value any = obj.Object
	file := path.Join("cluster-scoped-resources", cmp.Or(r.Group, "core"), r.Plural, name+".yaml")
	switch {
	case r.Namespaced:
		value, file = []any{obj.Object}, listPath(r, namespace)
	case r.GroupKind() == Namespaces:
		file = path.Join("namespaces", name, name+".yaml")
	}
	data, err := yaml.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", name, err)
	}
	if files[file] == nil {
		files[file] = &bytes.Buffer{}
	}
	files[file].Write(data)
	if r.GroupKind() == Pods {
		s.noteIfFailing(obj)
	}
	return nil
}

func (s *saver) writeObjects(r Resource, files map[string]*bytes.Buffer) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		data := files[name].Bytes()
		if r.Namespaced {
			items := "items:\n"
			if len(data) == 0 {
				items = "items: []\n"
			}
			data = fmt.Appendf(nil, "apiVersion: %s\n%s%skind: %sList\nmetadata: {}\n", r.GroupVersion(), items, data, r.Kind)
		}
		if err := s.write(name, append([]byte("---\n"), data...)); err != nil {
			return err
		}
	}
	return nil
}

func (s *saver) write(name string, data []byte) error {
	err := s.archive.WriteHeader(&tar.Header{Name: "inspect/" + name, Size: int64(len(data)), Mode: 0o600,
		ModTime: s.Now().Truncate(time.Second)})
	if err == nil {
		_, err = s.archive.Write(data)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return nil
}
