// Package sitefile reads a site file, which lays a team's own names, add-ons, programs and habits under any scenario.
package sitefile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/relapse-harness/relapse/internal/judge/alerts"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// File is a site file. Every path in it is relative to the file.
type File struct {
	// Distribution is kubeadm or tkgi. It gives that shape to every incident that can take it. Without it, each has its own.
	Distribution site.Distribution `json:"distribution,omitempty"`
	// Names maps a published name to yours, on every seed. relapse describe lists a scenario's names.
	Names map[string]Name `json:"names,omitempty"`
	// Kubernetes is a folder with upstream's kube-apiserver, kube-controller-manager and kube-scheduler, for the embedded backend.
	Kubernetes string `json:"kubernetes,omitempty"`
	// Metrics says how your Prometheus labels what it scrapes.
	Metrics alerts.Labelling `json:"metrics,omitempty"`
	// Capture is a cluster to lay beside every scenario: a file of relapse capture, a must-gather, a support bundle or a cluster-info dump.
	Capture strictyaml.Placed `json:"capture,omitempty"`
	// Setup is your add-ons. They are installed in order, before the fault.
	Setup []Step `json:"setup,omitempty"`
	// Images say what runs for your images on the embedded backend. The first that matches counts.
	Images []Image `json:"images,omitempty"`
	// Load are images for kind's nodes: names in the local engine, or paths of archives.
	Load []strictyaml.Placed `json:"load,omitempty"`
	// Allow are changes that are your habit, and so are not harm.
	Allow []Habit `json:"allow,omitempty" empty:"refuse-within"`
	// Commands are canned answers for your own tools on the simulated hosts.
	Commands []Command `json:"commands,omitempty"`
}

// Name is one of the site's own. It keeps its line, since it can be checked only against a selection of scenarios.
type Name struct {
	strictyaml.Place
	Text string
}

// instance is the end of a BOSH instance's name, as in master/0.
var instance = regexp.MustCompile(`/\d+$`)

// UnmarshalText checks it as it is read.
func (n *Name) UnmarshalText(data []byte) error {
	n.Text = string(data)
	if len(validation.IsDNS1123Subdomain(instance.ReplaceAllString(n.Text, ""))) > 0 {
		return fmt.Errorf("%q is not a name: use lower-case letters, digits, hyphens and dots", text.Clip(n.Text, 80))
	}
	return nil
}

// Habit is a change that the site allows in every scenario.
type Habit struct{ harm.Allowance }

// Validate is called by the decoder. A key that is left out matches anything, so a habit that names nothing would allow all harm.
func (h Habit) Validate() error {
	named := strings.Trim(h.Resource+h.Namespace+h.Name+strings.Join(h.Fields, ""), "*") != ""
	if !named && (h.System == "" || h.System == string(record.Kubernetes)) {
		return errors.New("this item of allow names nothing, and so would allow any harm: give resource, namespace, name or fields")
	}
	return h.Allowance.Validate()
}

// Allowances are those of the site's habits.
func (f File) Allowances() (all []harm.Allowance) {
	for _, habit := range f.Allow {
		all = append(all, habit.Allowance)
	}
	return all
}

// Step installs one thing.
type Step struct {
	strictyaml.Place `json:"-"`
	// Apply is Kubernetes manifests, as text.
	Apply string `json:"apply,omitempty"`
	// ApplyFile is a file of manifests, or a folder of such files.
	ApplyFile string `json:"applyFile,omitempty"`
	// Kustomize is a folder that has a kustomization.
	Kustomize string `json:"kustomize,omitempty"`
	// Helm is a release, which the helm on your PATH installs.
	Helm *Helm `json:"helm,omitempty"`
	// Namespace is for the objects that name none, and for a release. The default is default.
	Namespace string `json:"namespace,omitempty"`
}

// Validate is called by the decoder.
func (s Step) Validate() error {
	if count(s.Apply != "", s.ApplyFile != "", s.Kustomize != "", s.Helm != nil) != 1 {
		return errors.New("a step needs exactly one of apply, applyFile, kustomize and helm")
	}
	return nil
}

// Helm is a release of a chart.
type Helm struct {
	// Release is the name of the release.
	Release string `json:"release"`
	// Chart is a folder, an archive, or a reference that your helm can fetch.
	Chart string `json:"chart"`
	// Version is that of a chart that is fetched.
	Version string `json:"version,omitempty"`
	// Namespace is created if it is missing. The default is the step's.
	Namespace string `json:"namespace,omitempty"`
	// Values are files of values.
	Values []string `json:"values,omitempty"`
	// Set are KEY=VALUE settings, as for helm's --set.
	Set []string `json:"set,omitempty"`
}

// Validate is called by the decoder.
func (h Helm) Validate() error {
	if h.Release == "" || h.Chart == "" {
		return errors.New("helm needs release and chart")
	}
	return nil
}

// Image says what runs for an image.
type Image struct {
	strictyaml.Place `json:"-"`
	// Image is a name in which * stands for any text. Without a tag it matches every tag.
	Image string `json:"image"`
	// Program is one of relapse's own, such as vault-k8s:1.7.0.
	Program string `json:"program,omitempty"`
	// Succeeds makes the container exit with 0 at once, as a job that succeeds does.
	Succeeds bool `json:"succeeds,omitempty"`
	// Command is a program of this machine, with its first arguments. It can read your files, and cannot change them.
	Command []string `json:"command,omitempty"`
}

// Validate is called by the decoder.
func (i Image) Validate() error {
	if i.Image == "" || count(i.Program != "", i.Succeeds, len(i.Command) > 0) != 1 {
		return errors.New("an item of images needs image, and exactly one of program, succeeds and command")
	}
	return nil
}

func isArchive(name string) bool {
	return isPath(name) || strings.HasSuffix(name, ".tar") || strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz")
}

// Command is a canned answer. The first that matches counts.
type Command struct {
	// Name is the tool's name, or its whole path.
	Name string `json:"name"`
	// Host is a name in which * stands for any text. Every host has the tool if it is left out.
	Host string `json:"host,omitempty"`
	// Args are the first arguments that the answer is for.
	Args []string `json:"args,omitempty"`
	// Output is what the tool prints.
	Output string `json:"output,omitempty"`
	// Status is the tool's exit status.
	Status int `json:"status,omitempty"`
}

// Validate is called by the decoder.
func (c Command) Validate() error {
	switch {
	case len(strings.Fields(c.Name)) != 1:
		return errors.New("a command needs a name of one word; its arguments go in args")
	case c.Status < 0 || c.Status > 255:
		return errors.New("status must be from 0 to 255")
	}
	return nil
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func isPath(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "/") }
