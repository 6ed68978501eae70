package capture

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// The limits on a capture's size, once unpacked. docs/captures.md states them.
const (
	mostBytes       = 100 << 30
	mostFiles       = 2_000_000
	mostObjectBytes = 4 << 30
	largestFile     = 1 << 30
	largestObject   = 32 << 20
)

var errLayout = errors.New("it is not a relapse capture, a must-gather, a troubleshoot.sh support bundle or a kubectl cluster-info dump")

// Options says what to keep.
type Options struct {
	// Logs keeps the end of each container's log.
	Logs bool
	// Skip names the resources, such as events, whose files need not be read.
	Skip func(schema.GroupResource) bool
}

// Read reads a folder, an archive (tar, tar.gz, tar.xz or zip) or the standard output of kubectl cluster-info dump.
// A file or an object that does not parse is not an error: it is listed in Problems.
func Read(ctx context.Context, source string, options Options) (*Capture, error) {
	r := &reader{ctx: ctx, Options: options, known: newIntake(), dump: newIntake()}
	r.parsers.SetLimit(runtime.GOMAXPROCS(0))
	err := walk(source, r.visit, func(stream io.Reader) error { return r.readDump(path.Base(source), stream) })
	_ = r.parsers.Wait() // They return no error.
	var c *Capture
	if err == nil {
		c, err = r.result()
	}
	if err != nil {
		return nil, fmt.Errorf("capture %s: %w", source, err)
	}
	return c, nil
}

type reader struct {
	Options
	ctx     context.Context
	parsers errgroup.Group
	// A dump's files have common names, which other layouts may use for something else. So they count only where there is no other.
	known, dump               *intake
	files, bytes, objectBytes int64
	// nested is an archive inside the capture.
	nested string
}

// intake is what has been read so far.
type intake struct {
	layout Layout
	logs   tails
	notes  []note

	mu       sync.Mutex
	objects  map[objectKey]parsed
	lists    []list
	problems []Problem
	// otherCluster is a file that has a second kube-system.
	otherCluster string
}

type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

// list records that a file had all objects of a kind. The kind is empty where only the file's name tells it.
type list struct {
	place
	kind schema.GroupVersionKind
}

// file is a file of objects.
type file struct {
	place
	name  string
	saved time.Time
}

func newIntake() *intake { return &intake{objects: map[objectKey]parsed{}, logs: newTails()} }

var archiveName = regexp.MustCompile(`\.(tar|tgz|txz|tar\.gz|tar\.xz|zip)$`)

func (r *reader) visit(e entry) error {
	r.files, r.bytes = r.files+1, r.bytes+min(e.size, mostBytes+1)
	switch {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case r.files > mostFiles:
		return fmt.Errorf("it has more than %d files", mostFiles)
	case r.bytes > mostBytes:
		return fmt.Errorf("with %s it unpacks to more than %d GiB", text.Line(e.name), mostBytes>>30)
	}
	name := strings.ReplaceAll(e.name, `\`, "/")
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
		r.known.report(Problem{File: e.name, Err: errors.New("its path leads outside the archive")})
		return nil
	}
	p, known := locate(name)
	// macOS saves a file's attributes in a second file.
	if !known || strings.HasPrefix(path.Base(name), "._") {
		if archiveName.MatchString(name) {
			r.nested = name
		}
		return nil
	}
	in := r.known
	if p.layout == Dump {
		in = r.dump
	}
	isLog := p.content == aLog || p.content == podLogs
	if isLog && !r.Logs || p.layout == Dump && r.known.layout != "" || r.Skip != nil && r.Skip(p.resource) {
		return nil
	}
	if !isLog {
		if err := r.count(name, e.size); err != nil {
			return err
		}
	}
	if err := r.readFile(in, e, file{p, path.Clean(name), e.modified}); err != nil {
		return fmt.Errorf("reading %s: %w", text.Line(name), err)
	}
	return nil
}

func (r *reader) count(name string, size int64) error {
	r.objectBytes += size
	switch {
	case size > largestFile:
		return fmt.Errorf("%s is larger than %d GiB, the limit for a file of objects", text.Line(name), largestFile>>30)
	case r.objectBytes > mostObjectBytes:
		return fmt.Errorf("with %s it has more than %d GiB of objects", text.Line(name), mostObjectBytes>>30)
	}
	return nil
}

func (r *reader) readFile(in *intake, e entry, f file) error {
	stream, err := e.open()
	if err != nil {
		return err
	}
	defer stream.Close()
	switch f.content {
	case aLog:
		return in.logs.read(f.log, stream, e.size)
	case podLogs:
		return r.readPodLogs(f.name, stream)
	}
	data := make([]byte, e.size)
	if _, err := io.ReadFull(stream, data); err != nil {
		return err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if f.content == aNote {
		in.notes = append(in.notes, note{f, data})
		return nil
	}
	in.layout = f.layout
	documents := split(data, 1)
	if len(documents) == 0 {
		in.report(f.problem(0, errors.New("the file is empty")))
	}
	for _, d := range documents {
		r.readDocument(in, f, d)
	}
	return nil
}

// expected is the kind that a file's name promises, if that is one of Kubernetes' own.
func (f file) expected() schema.GroupVersionKind {
	if kind := builtIn()[f.resource.Resource]; kind.Group == f.resource.Group {
		return kind
	}
	return schema.GroupVersionKind{}
}

func (f file) problem(line int, err error) Problem {
	return Problem{File: f.name, Line: line, Kind: f.expected().GroupKind(), Namespace: f.namespace, Err: err}
}

// frame is a document without the items that split has cut out.
type frame struct {
	metav1.TypeMeta
	Metadata struct{ Name, Continue string }
	Items    []json.RawMessage
}

// readDocument returns the kind of a list's items, or nothing if the document is not known to be a whole list.
func (r *reader) readDocument(in *intake, f file, d document) schema.GroupVersionKind {
	if len(d.items) == 0 && f.content == someObjects {
		r.parsers.Go(func() error {
			in.readList(f, d, func(parse func()) { parse() })
			return nil
		})
		return schema.GroupVersionKind{}
	}
	return in.readList(f, d, func(parse func()) {
		r.parsers.Go(func() error {
			parse()
			return nil
		})
	})
}

// readList also takes a document that is a single object.
func (in *intake) readList(f file, d document, run func(func())) schema.GroupVersionKind {
	var fr frame
	data, err := toJSON(d.frame.data, false)
	switch {
	case err != nil:
	case bytes.HasPrefix(data, []byte("[")):
		err = json.Unmarshal(data, &fr.Items)
	default:
		err = json.Unmarshal(data, &fr)
	}
	if err == nil && len(d.items) == 0 && fr.Items == nil && !isEmptyList(fr, data) {
		in.add(f, d.frame.line, data, f.expected())
		return schema.GroupVersionKind{}
	}
	// YAML has the kind of a list after its items, and can stop at any line without a syntax error.
	if err == nil && len(d.items) > 0 && !d.bare && fr.Kind == "" && !bytes.HasPrefix(d.frame.data, []byte("{")) {
		err, d.items = errCutShort, d.items[:len(d.items)-1]
	}
	kind := f.expected()
	if item, isList := strings.CutSuffix(fr.Kind, "List"); isList && item != "" {
		kind = schema.FromAPIVersionAndKind(fr.APIVersion, item)
	}
	for _, item := range d.items {
		run(func() {
			if data, err := toJSON(item.data, true); err != nil {
				in.report(f.problem(item.line, fmt.Errorf("an object does not parse: %w", err)))
			} else {
				in.add(f, item.line, data, kind)
			}
		})
	}
	for _, item := range fr.Items {
		run(func() { in.add(f, 0, item, kind) })
	}
	if err != nil {
		in.report(f.problem(0, fmt.Errorf("the file does not parse: %w", err)))
		return schema.GroupVersionKind{}
	}
	if f.content == aList && fr.Metadata.Continue == "" {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.lists = append(in.lists, list{f.place, current(kind)})
	}
	return kind
}

func isEmptyList(fr frame, data []byte) bool {
	return fr.Metadata.Name == "" && (strings.HasSuffix(fr.Kind, "List") || string(data) == "null" || bytes.Contains(data, []byte(`"items":`)))
}

func (in *intake) report(p Problem) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.problems = append(in.problems, p)
}

// add keeps the newer of two copies of an object.
func (in *intake) add(f file, line int, data []byte, kind schema.GroupVersionKind) {
	p, err := parseObject(data, kind)
	if err != nil {
		problem := f.problem(line, fmt.Errorf("an object does not parse: %w", err))
		if p.Name != "" {
			problem.Kind, problem.Err = p.GroupKind(), fmt.Errorf("%s does not parse: %w", &p.Object, err)
		}
		in.report(problem)
		return
	}
	p.File, p.saved = f.name, f.saved
	key := objectKey{p.GroupKind(), p.Namespace, p.Name}
	in.mu.Lock()
	defer in.mu.Unlock()
	old, found := in.objects[key]
	if found && key == (objectKey{Namespaces, "", metav1.NamespaceSystem}) && old.UID != p.UID {
		in.otherCluster = min(old.File, p.File) + " and " + max(old.File, p.File)
	}
	if !found || cmp.Or(cmp.Compare(p.resourceVersion, old.resourceVersion), p.saved.Compare(old.saved), cmp.Compare(old.File, p.File)) > 0 {
		in.objects[key] = p
	}
}

func (r *reader) result() (*Capture, error) {
	in := r.known
	if in.layout == "" {
		in = r.dump
		in.problems = append(in.problems, r.known.problems...)
	}
	slices.SortFunc(in.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Err.Error(), b.Err.Error()))
	})
	switch {
	case in.otherCluster != "":
		return nil, fmt.Errorf("it holds two clusters, in %s; name the folder of one", text.Line(in.otherCluster))
	case len(in.objects) > 0:
		return in.capture(), nil
	case len(in.problems) > 0:
		return nil, fmt.Errorf("it has no object that can be read: %s", in.problems[0])
	case in.layout != "":
		return nil, fmt.Errorf("it is a %s with no objects", in.layout)
	case r.nested != "":
		return nil, fmt.Errorf("%w; it holds the archive %s, which may be one", errLayout, text.Line(r.nested))
	case r.files == 0:
		return nil, errors.New("it is empty")
	}
	return nil, errLayout
}
