package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/util/parsers"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/standin"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Registry knows which images exist, and what runs for each.
type Registry struct {
	// StandIns knows which containers are a site's add-ons, and is their program.
	StandIns *standin.Site

	programs []program.Image
	rules    []wire.ImageRule
	// declared is nil while every foreign image is taken to exist.
	declared atomic.Pointer[[]string]
	login    atomic.Pointer[Login]
}

// NewRegistry has relapse's programs and a site's rules, of which the first that matches an image counts.
func NewRegistry(programs []program.Image, rules []wire.ImageRule) (*Registry, error) {
	for _, rule := range rules {
		_, _, known := program.Find(programs, rule.Program)
		if rule.Program != "" && !known {
			var names []string
			for _, image := range programs {
				for _, tag := range image.Tags {
					names = append(names, image.Name+":"+tag)
				}
			}
			return nil, fmt.Errorf("the site file's image %s: %w", rule.Image, text.Unknown("program", rule.Program, names))
		}
	}
	return &Registry{StandIns: standin.New(rules), programs: programs, rules: rules}, nil
}

// Declare says which foreign images can be pulled.
func (r *Registry) Declare(patterns []string) { r.declared.Store(&patterns) }

// image is what runs for a container.
type image struct {
	// main returns the exit status. The end of ctx stands for SIGTERM.
	main func(ctx context.Context, inst *instance) int
	// idles says that nothing is there to answer a probe or a hook.
	idles bool
	// script says that the program is the user's, and may well end at once.
	script bool
	// standIn says that one of relapse's programs runs in the place of a site's image.
	standIn bool
	// neutral says that it is a neutral stand-in.
	neutral bool
	// preloaded images are on every node.
	preloaded bool
	memory    int64
}

// What a container uses unless it declares otherwise. These are assumed, not measured.
const (
	scriptMemory  = 1 << 20
	programMemory = 16 << 20
)

// resolve says what would run for a container. It is false for an image of relapse's that does not exist.
func (r *Registry) resolve(pod *corev1.Pod, spec *corev1.Container) (image, bool) {
	if r.StandIns.Covers(pod, spec) {
		// A scenario's registry knows nothing of the site's images.
		return image{main: runNeutral, idles: true, neutral: true, preloaded: true, memory: scriptMemory}, true
	}
	i := slices.IndexFunc(r.rules, func(rule wire.ImageRule) bool { return fixture.MatchImage(rule.Image, spec.Image) })
	own := strings.HasPrefix(spec.Image, fixture.Registry)
	if i >= 0 && !own {
		return r.apply(r.rules[i]), true
	}
	switch {
	case fixture.ShellCommand(spec) != nil:
		return image{main: runScript, script: true, preloaded: own, memory: scriptMemory}, true
	case fixture.Idles(spec):
		return image{main: idle, idles: true, preloaded: own, memory: scriptMemory}, true
	}
	return r.program(spec.Image)
}

func (r *Registry) program(reference string) (image, bool) {
	main, tag, known := program.Find(r.programs, reference)
	run := func(ctx context.Context, inst *instance) int { return inst.runProgram(ctx, main, tag) }
	return image{main: run, preloaded: true, memory: programMemory}, known
}

func (r *Registry) apply(rule wire.ImageRule) image {
	switch {
	case fixture.Registry+strings.TrimPrefix(rule.Program, fixture.Registry) == fixture.ShellImage:
		return image{main: runAsScript, script: true, memory: scriptMemory}
	case rule.Program != "":
		img, _ := r.program(rule.Program) // NewRegistry has checked it.
		img.standIn, img.preloaded = true, false
		return img
	case rule.Succeeds:
		return image{main: func(context.Context, *instance) int { return 0 }, script: true, memory: scriptMemory}
	}
	run := func(ctx context.Context, inst *instance) int { return inst.runCommand(ctx, rule) }
	return image{main: run, script: true, memory: programMemory}
}

func (r *Registry) serves(reference string) bool {
	declared := r.declared.Load()
	return declared == nil || slices.ContainsFunc(*declared, func(pattern string) bool { return fixture.MatchImage(pattern, reference) })
}

func idle(ctx context.Context, inst *instance) int {
	for _, sentence := range fixture.OnlyIdles(inst.spec.Image) {
		inst.pod.node.NotModelled(sentence)
	}
	// The site may yet adopt it.
	return runNeutral(ctx, inst)
}

// pull gets the container's image, or says in its status and events why not. Only the first attempt announces a success.
func (c *container) pull(spec *corev1.Container, attempt int) (image, bool) {
	n := c.pod.node
	if _, _, _, err := parsers.ParseImageName(spec.Image); err != nil {
		message := fmt.Sprintf("Failed to apply default image tag %q: %v", spec.Image, err)
		c.wait("InvalidImageName", message)
		c.warn("InspectFailed", message)
		return image{}, false
	}
	if c.native() != nil {
		return c.nativeImage(), true
	}
	img, exists := n.Registry.resolve(c.pod.latest.Load(), spec)
	n.mu.Lock()
	cached := n.pulled[spec.Image] && spec.ImagePullPolicy != corev1.PullAlways
	n.mu.Unlock()
	// With no declared registry, nothing says which images a node has.
	assumed := spec.ImagePullPolicy == corev1.PullNever && n.Registry.declared.Load() == nil
	switch {
	case exists && (img.preloaded || cached || assumed):
		if attempt == 0 {
			c.note("Pulled", fmt.Sprintf("Container image %q already present on machine", spec.Image))
		}
		return img, true
	case spec.ImagePullPolicy == corev1.PullNever:
		message := fmt.Sprintf("Container image %q is not present with pull policy of Never", spec.Image)
		c.wait("ErrImageNeverPull", message)
		c.warn("ErrImageNeverPull", message)
		return image{}, false
	}
	if attempt == 0 {
		c.note("Pulling", fmt.Sprintf("Pulling image %q", spec.Image))
	}
	if err := c.pod.logIn(n.ctx, spec.Image); err != nil {
		c.failPull(spec.Image, attempt, "Unknown", err.Error())
		return image{}, false
	}
	if !exists || !n.Registry.serves(spec.Image) {
		c.failPull(spec.Image, attempt, "NotFound", spec.Image+": not found")
		return image{}, false
	}
	n.mu.Lock()
	n.pulled[spec.Image] = true
	n.mu.Unlock()
	c.note("Pulled", fmt.Sprintf("Successfully pulled image %q", spec.Image))
	return img, true
}

// failPull goes straight to ImagePullBackOff, where a real pod spends nearly all its time.
func (c *container) failPull(reference string, attempt int, code, problem string) {
	// The words are containerd's.
	cause := fmt.Sprintf("rpc error: code = %s desc = failed to pull and unpack image %[2]q: failed to resolve reference %[2]q: %s",
		code, reference, problem)
	backOff := fmt.Sprintf("Back-off pulling image %q", reference)
	c.update(func(s *corev1.ContainerStatus) {
		s.Image, s.State = reference, waiting("ImagePullBackOff", backOff+": ErrImagePull: "+cause)
	})
	if time.Duration(attempt)*retryDelay%LongestBackOff == 0 {
		c.warn("Failed", fmt.Sprintf("Failed to pull image %q: %s", reference, cause))
		c.warn("Failed", "Error: ErrImagePull")
		c.note("BackOff", backOff)
		c.warn("Failed", "Error: ImagePullBackOff")
	}
}
