package batch

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/util/sets"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const (
	// settling is how long the files must be quiet, since an editor saves in several steps.
	settling = 50 * time.Millisecond
	// maxFolders keeps a large tree from using up the user's inotify watches.
	maxFolders = 2000
)

// files tells the user's changes to a job's files from those that the run itself makes. All its paths are absolute.
type files struct {
	events *fsnotify.Watcher
	// out is the folder for reports.
	out string
	// named are the files that the job names. A change to one of them is always the user's.
	named sets.Set[string]
	// known are the other files that are not a run's output, and suspect are those that changed during the last run.
	known, suspect sets.Set[string]
	// output are the files and folders that a run has made, and the files that changed during two runs in a row.
	output sets.Set[string]
	// standbyWrites is true if a standby runs the user's own commands. idle is true while nothing of a run can write a file.
	standbyWrites, idle bool
}

func watchFiles(out string) (*files, error) {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch for changed files: %w", err)
	}
	return &files{events: events, out: absolute(out), named: sets.New[string](), known: sets.New[string](), output: sets.New[string]()}, nil
}

func (f *files) close() { f.events.Close() }

// add watches the current folder, and the folders of the files that the job names.
func (f *files) add(j Job, config string) error {
	f.named.Insert(slices.Concat(namedBy(j.Exec), definitionsOf(j, config))...)
	f.standbyWrites = usesOtherFiles(j)
	folders := sets.New(absolute("."))
	for path := range f.named {
		folders.Insert(filepath.Dir(path))
	}
	for folder := range folders {
		if err := f.addTree(folder); err != nil {
			return fmt.Errorf("watch %s for changes: %w", folder, err)
		}
	}
	return nil
}

func (f *files) addTree(root string) error {
	home, _ := os.UserHomeDir()
	// What lies deeper in one of these is mostly somebody else's.
	shared := slices.Contains([]string{"/", home, absolute(os.TempDir())}, root)
	if err := f.events.Add(root); err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == root:
			// A folder that cannot be read holds nothing that the remediation could use.
		case !entry.IsDir():
			f.known.Insert(path)
		case shared || f.ignores(path) || len(f.events.WatchList()) >= maxFolders || f.events.Add(path) != nil:
			return filepath.SkipDir
		}
		return nil
	})
}

// ignores reports whether a path is a run's output, or something that editors and tools keep for themselves.
func (f *files) ignores(path string) bool {
	name := filepath.Base(path)
	ofATool := strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~") ||
		slices.Contains([]string{"node_modules", "__pycache__", "relapse-out"}, name)
	return !f.named.Has(path) && (ofATool || path == f.out || f.output.Has(path))
}

// reconsider takes back the guess that a file is output, if only a remediation could have written it and none is running.
// A log is not reconsidered, since relapse's own output or another program's may go there at any time.
func (f *files) reconsider(path string) {
	if f.idle && slices.Contains(sourceExtensions, filepath.Ext(path)) {
		f.output.Delete(path)
	}
}

var sourceExtensions = []string{".sh", ".bash", ".py", ".go", ".js", ".rb", ".yml", ".yaml", ".j2", ".ini", ".cfg"}

// next waits for the user to change something. It returns nothing if ctx ends first.
func (f *files) next(ctx context.Context) []string {
	f.idle = !f.standbyWrites
	changed := sets.New[string]()
	for len(changed) == 0 && ctx.Err() == nil {
		for path := range f.burst(ctx.Done()) {
			info, err := os.Stat(path)
			if err != nil && !f.known.Has(path) && !f.named.Has(path) {
				continue // It came and went, as an editor's probe does.
			}
			if err == nil && info.IsDir() {
				_ = f.addTree(path) // It may be gone already.
			}
			f.known.Insert(path)
			changed.Insert(path)
		}
	}
	return sets.List(changed)
}

// during follows a run until it is done, or until a named file changes. It returns what the user may have changed,
// and the files that it takes for output from now on, although they were there before.
func (f *files) during(done <-chan struct{}) (changed, dropped []string) {
	f.idle = false
	touched := sets.New[string]()
	for burst := f.burst(done); len(burst) > 0; burst = f.burst(done) {
		touched = touched.Union(burst)
		if len(burst.Intersection(f.named)) > 0 {
			break
		}
	}
	made := touched.Difference(f.known).Difference(f.named)
	again := touched.Intersection(f.suspect).Difference(f.named)
	f.output = f.output.Union(made).Union(again)
	f.suspect = touched.Difference(f.output)
	return sets.List(f.suspect), sets.List(again)
}

// burst waits for a change and for those that follow it at once. It is empty if stop closes first.
func (f *files) burst(stop <-chan struct{}) sets.Set[string] {
	paths := sets.New[string]()
	var quiet <-chan time.Time
	for {
		select {
		case event := <-f.events.Events:
			f.reconsider(event.Name)
			// A script that was not executable is mended by its mode alone.
			counts := event.Op != fsnotify.Chmod || f.named.Has(event.Name)
			if counts && !f.ignores(event.Name) {
				paths.Insert(event.Name)
				quiet = time.After(settling)
			}
		case <-f.events.Errors: //nolint:errcheck // Whatever it says, events were lost, and anything may have changed.
			return f.named.Clone()
		case <-quiet:
			return paths
		case <-stop:
			return paths
		}
	}
}

// namedBy lists the programs that a command line runs by their paths, and the file that is each one's first argument, as in
// python3 fix.py. A later argument may be a file that the command writes.
func namedBy(command string) (paths []string) {
	script, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return nil
	}
	for node := range syntax.Preorder(script) {
		call, isCall := node.(*syntax.CallExpr)
		if !isCall {
			continue
		}
		for _, word := range call.Args[:min(len(call.Args), 2)] {
			path, _ := expand.Literal(nil, word)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				paths = append(paths, absolute(path))
				break
			}
		}
	}
	return paths
}

// definitionsOf are the files that describe a job.
func definitionsOf(j Job, config string) (paths []string) {
	for _, path := range append([]string{config, j.Scenario.File, j.Site, j.RBAC}, j.Rules...) {
		if path != "" {
			paths = append(paths, absolute(path))
		}
	}
	return paths
}

// usesOtherFiles is true with a scenario file or a site file, which can take manifests and programs from anywhere.
func usesOtherFiles(j Job) bool { return j.Scenario.File != "" || j.Site != "" }

// onlyRemediation reports whether a platform that was set up before these changes is still the right one.
func onlyRemediation(changed []string, j Job, config string) bool {
	own, definitions := namedBy(j.Exec), definitionsOf(j, config)
	return !slices.ContainsFunc(changed, func(path string) bool {
		return slices.Contains(definitions, path) || usesOtherFiles(j) && !slices.Contains(own, path)
	})
}

// absolute follows links, since a change is seen in the folder that really holds the file.
func absolute(path string) string {
	path, _ = filepath.Abs(path) // Only a current folder that has been removed fails, and then cannot be watched.
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

// nearby gives paths from the current folder.
func nearby(paths []string) (short []string) {
	for _, path := range paths {
		short = append(short, strings.TrimPrefix(path, absolute(".")+"/"))
	}
	return short
}
