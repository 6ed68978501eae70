package sitefile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const (
	// maxManifests is the size of one step's manifests. An operator's definitions come to several MiB.
	maxManifests = 16 << 20
	// fetchLimit is how long helm may take to find a chart.
	fetchLimit = time.Minute
)

// Addon is one step of a site's set-up, ready to be installed. It is either objects or a helm command.
type Addon struct {
	strictyaml.Place
	objects   []*unstructured.Unstructured
	namespace string
	release   string
	helm      []string
	dir       string
}

func (a Addon) String() string {
	if a.release != "" {
		return fmt.Sprintf("the release %s/%s", a.namespace, a.release)
	}
	names := make([]string, len(a.objects))
	for i, obj := range a.objects {
		names[i] = obj.GetKind() + " " + obj.GetName()
	}
	return text.Some(names)
}

func (s *Site) addAddon(ctx context.Context, step Step) (err error) {
	addon := Addon{Place: step.Place, namespace: cmp.Or(step.Namespace, "default"), dir: s.dir}
	switch {
	case step.Helm != nil:
		addon.release, addon.namespace = step.Helm.Release, cmp.Or(step.Helm.Namespace, addon.namespace)
		addon.helm, err = s.helmCommand(ctx, *step.Helm, addon.namespace)
	case step.Kustomize != "":
		addon.objects, err = kustomize(s.locate(step.Kustomize))
	case step.ApplyFile != "":
		addon.objects, err = readManifests(s.locate(step.ApplyFile))
	default:
		addon.objects, err = manifest.Parse(step.Apply)
	}
	if err != nil {
		return err
	}
	if step.Helm == nil && len(addon.objects) == 0 {
		return errors.New("this step has no object to apply")
	}
	for _, obj := range addon.objects {
		if obj.GetName() == "" || obj.GetAPIVersion() == "" {
			return fmt.Errorf("a %s has no name or no apiVersion", obj.GetKind())
		}
	}
	s.Addons = append(s.Addons, addon)
	return nil
}

// readManifests reads a file, or those directly in a folder, as kubectl apply -f does.
func readManifests(path string) (objects []*unstructured.Unstructured, err error) {
	files, err := manifestFiles(path)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, file := range files {
		data, err := text.ReadFile(file, maxManifests)
		if err != nil {
			return nil, err
		}
		size += len(data)
		if size > maxManifests {
			return nil, fmt.Errorf("%s: larger than %d bytes", path, maxManifests)
		}
		more, err := manifest.Parse(string(data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func manifestFiles(path string) (files []string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if strings.TrimSuffix(name, filepath.Ext(name)) == "kustomization" {
			return nil, fmt.Errorf("%s has a kustomization: use kustomize in the place of applyFile", path)
		}
		if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, nil
}

// kustomize builds a folder as kubectl kustomize does.
func kustomize(dir string) ([]*unstructured.Unstructured, error) {
	options := krusty.MakeDefaultOptions()
	// This order has namespaces and definitions first, and webhooks last.
	options.Reorder = krusty.ReorderOptionUnspecified
	resources, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, fmt.Errorf("build the kustomization %s: %w", dir, err)
	}
	documents, err := resources.AsYaml()
	if err != nil {
		return nil, fmt.Errorf("build the kustomization %s: %w", dir, err)
	}
	return manifest.Parse(string(documents))
}

// helmCommand proves that helm, the chart and its values are there, and returns the command that installs them.
func (s *Site) helmCommand(ctx context.Context, h Helm, namespace string) ([]string, error) {
	helm, err := exec.LookPath("helm")
	if err != nil {
		return nil, fmt.Errorf("the release %s needs helm on your PATH", h.Release)
	}
	chart := []string{h.Chart}
	_, err = os.Stat(s.locate(h.Chart))
	if err != nil && isPath(h.Chart) {
		return nil, fmt.Errorf("find the chart: %w", err)
	}
	if h.Version != "" {
		chart = append(chart, "--version="+h.Version)
	}
	command := slices.Concat([]string{helm, "upgrade", "--install", h.Release}, chart,
		[]string{"--namespace=" + namespace, "--create-namespace"})
	for _, file := range h.Values {
		if _, err := os.Stat(s.locate(file)); err != nil {
			return nil, fmt.Errorf("find the values: %w", err)
		}
		command = append(command, "--values="+file)
	}
	for _, setting := range h.Set {
		command = append(command, "--set="+setting)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	show := exec.CommandContext(ctx, helm, append([]string{"show", "chart"}, chart...)...)
	show.Dir, show.Env, show.WaitDelay = s.dir, append(os.Environ(), "KUBECONFIG="+os.DevNull), time.Second
	if output, err := show.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("helm cannot read the chart %s: %s", h.Chart, cmp.Or(text.LastLine(string(output)), err.Error()))
	}
	return command, nil
}

func (a Addon) helmLine(limit time.Duration) string {
	return shellescape.QuoteCommand(append(slices.Clone(a.helm), "--wait", "--timeout="+limit.String()))
}
