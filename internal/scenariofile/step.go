package scenariofile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Step does one thing, as the harness: no remediation is blamed for it. shows, failsWith and wait can be added to any.
type Step struct {
	strictyaml.Place `json:"-"`
	// Steps are done in order.
	Steps []Step `json:"steps,omitempty"`

	// Apply is Kubernetes manifests, as text.
	Apply string `json:"apply,omitempty"`
	// ApplyFile is a file of them, relative to this one.
	ApplyFile string `json:"applyFile,omitempty"`
	// DryRun asks whether the API server would create these manifests.
	DryRun string   `json:"dryRun,omitempty"`
	Patch  *Patch   `json:"patch,omitempty"`
	Delete *Objects `json:"delete,omitempty"`
	// RolledOut waits until a Deployment has all its replicas, new and available.
	RolledOut   Key          `json:"rolledOut,omitempty"`
	Pod         *Pod         `json:"pod,omitempty"`
	Certificate *Certificate `json:"certificate,omitempty"`
	// CutOff makes what the API server sends to these pods vanish. They stay Ready.
	CutOff *Objects `json:"cutOff,omitempty"`
	// Install adds dns: CoreDNS, as Deployment and ConfigMap kube-system/kube-dns.
	Install string `json:"install,omitempty"`

	// Run is a shell command, run in this file's folder with kubectl, etcdctl and govc.
	Run string `json:"run,omitempty"`
	// On is a simulated host to run it on instead, as root.
	On string `json:"on,omitempty"`

	// CEL is an expression over what get has read. A truth value must be true, and a string is the step's output.
	CEL string  `json:"cel,omitempty"`
	Get []Query `json:"get,omitempty"`
	// Otherwise says what it means when cel is false.
	Otherwise Prose `json:"otherwise,omitempty"`

	// Healthy is etcd, for each member over a new connection, or bosh, for each job.
	Healthy string `json:"healthy,omitempty"`
	// EtcdBelow is a size that no member's database may have reached.
	EtcdBelow Size `json:"etcdBelow,omitempty"`
	// FillEtcd rewrites this key until its history has used up needs.etcdQuota.
	FillEtcd string `json:"fillEtcd,omitempty"`
	// ExpireEtcdCertificate is the member whose serving certificate runs out, as master/N. That is also the output.
	ExpireEtcdCertificate string        `json:"expireEtcdCertificate,omitempty"`
	ReplaceEtcdConfig     *MemberConfig `json:"replaceEtcdConfig,omitempty"`

	Supervisor *Supervisor `json:"supervisor,omitempty"`
	// Claim gives a tenant's cluster one more volume, which the driver then attaches.
	Claim *Claim `json:"claim,omitempty"`
	// AttachVolume attaches and detaches a volume of the tenant NAMESPACE/CLUSTER, and believes only vCenter.
	AttachVolume Key `json:"attachVolume,omitempty"`
	// IsolateVM makes a node of the tenant NAMESPACE/CLUSTER inaccessible. The output is its name.
	IsolateVM Key `json:"isolateVM,omitempty"`
	// TaskBurst fills vCenter's task queue for this long.
	TaskBurst strictyaml.Duration `json:"taskBurst,omitempty"`
	// RotatePassword gives a vCenter account a password that nobody is told.
	RotatePassword string        `json:"rotatePassword,omitempty"`
	BreakOverlay   *OverlayFault `json:"breakOverlay,omitempty"`

	// Shows are words that must all be in the output.
	Shows []string `json:"shows,omitempty"`
	// FailsWith are words that must all be in the error with which the step must fail.
	FailsWith []string `json:"failsWith,omitempty"`
	// Wait tries the step until it passes.
	Wait bool `json:"wait,omitempty"`
}

// action is a step that is ready to run. An error that is a kit.Damage says that it looked, and saw something wrong.
type action func(context.Context, *harness.Platform) (output string, err error)

func (a action) quiet() harness.Step {
	return func(ctx context.Context, p *harness.Platform) error { _, err := a(ctx, p); return err }
}

func silent(step harness.Step) action {
	return func(ctx context.Context, p *harness.Platform) (string, error) { return "", step(ctx, p) }
}

// block is one of the things that a step or an invariant can be.
type block[T any] struct {
	key   string
	given bool
	make  func() T
}

// choose makes the one block that was given.
func choose[T any](c *compiler, at strictyaml.Place, blocks []block[T]) (made T) {
	var keys, given []string
	for _, b := range blocks {
		if keys = append(keys, b.key); b.given {
			given = append(given, b.key)
		}
	}
	c.require(at, len(given) > 0, "this does nothing; give one of "+strings.Join(keys, ", "))
	c.require(at, len(given) < 2, "give only one of "+strings.Join(given, " and "))
	if c.err != nil {
		return made
	}
	return blocks[slices.Index(keys, given[0])].make()
}

func (c *compiler) step(s Step) action {
	at := s.Place
	c.require(at, s.On == "" || s.Run != "", "on goes with run")
	c.require(at, s.CEL != "" || len(s.Get) == 0 && s.Otherwise == "", "get and otherwise go with cel")
	c.require(at, len(s.Shows) == 0 || len(s.FailsWith) == 0, "give only one of shows and failsWith")
	c.require(at, len(s.Shows) == 0 || s.speaks(), "this step has no output for shows to look at; its error is for failsWith")
	c.require(at, !slices.ContainsFunc(slices.Concat(s.Shows, s.FailsWith), func(words string) bool { return strings.TrimSpace(words) == "" }), "empty words would match anything")
	act := s.expect(choose(c, at, []block[action]{
		{"steps", len(s.Steps) > 0, func() action { return c.sequence(s.Steps) }},
		{"apply", s.Apply != "", func() action { return c.apply(at, s.Apply) }},
		{"applyFile", s.ApplyFile != "", func() action { return c.apply(at, c.include(at, s.ApplyFile)) }},
		{"dryRun", s.DryRun != "", func() action { return c.dryRun(at, s.DryRun) }},
		{"patch", s.Patch != nil, func() action { return c.patch(*s.Patch) }},
		{"delete", s.Delete != nil, func() action { return c.delete(*s.Delete) }},
		{"rolledOut", s.RolledOut != "", func() action { return silent(kit.RolledOut(s.RolledOut.object().Namespace, s.RolledOut.object().Name)) }},
		{"pod", s.Pod != nil, func() action { return c.pod(at, *s.Pod) }},
		{"certificate", s.Certificate != nil, func() action { return c.certificate(at, *s.Certificate) }},
		{"cutOff", s.CutOff != nil, func() action { return c.cutOff(*s.CutOff) }},
		{"install", s.Install != "", func() action { c.refuse(at, oneOf("add-on", s.Install, "dns")); return silent(kit.DNS) }},
		{"run", s.Run != "", func() action { return c.shell(s) }},
		{"cel", s.CEL != "", func() action { return c.assertion(s) }},
		{"healthy", s.Healthy != "", func() action { return c.healthy(at, s.Healthy) }},
		{"etcdBelow", s.EtcdBelow != 0, func() action { return etcdBelow(s.EtcdBelow) }},
		{"fillEtcd", s.FillEtcd != "", func() action { return c.fillEtcd(at, s.FillEtcd) }},
		{"expireEtcdCertificate", s.ExpireEtcdCertificate != "", func() action { return c.expireCertificate(at, s.ExpireEtcdCertificate) }},
		{"replaceEtcdConfig", s.ReplaceEtcdConfig != nil, func() action { return c.replaceConfig(at, *s.ReplaceEtcdConfig) }},
		{"supervisor", s.Supervisor != nil, func() action { return c.supervisor(at, *s.Supervisor) }},
		{"claim", s.Claim != nil, func() action { return c.claim(at, *s.Claim) }},
		{"attachVolume", s.AttachVolume != "", func() action { return silent(c.tenant(at, s.AttachVolume).AttachAndDetach) }},
		{"isolateVM", s.IsolateVM != "", func() action { return c.isolateVM(c.tenant(at, s.IsolateVM)) }},
		{"taskBurst", s.TaskBurst != 0, func() action { return c.taskBurst(at, time.Duration(s.TaskBurst)) }},
		{"rotatePassword", s.RotatePassword != "", func() action { return c.rotatePassword(at, s.RotatePassword) }},
		{"breakOverlay", s.BreakOverlay != nil, func() action { return c.breakOverlay(at, *s.BreakOverlay) }},
	}))
	if !s.Wait {
		return act
	}
	return func(ctx context.Context, p *harness.Platform) (output string, err error) {
		err = poll.Until(ctx, func(ctx context.Context) (err error) { output, err = act(ctx, p); return err })
		return output, err
	}
}

// speaks reports whether it can have an output.
func (s Step) speaks() bool {
	return s.Run != "" || s.CEL != "" || s.IsolateVM != "" || s.BreakOverlay != nil || s.ReplaceEtcdConfig != nil || s.ExpireEtcdCertificate != "" ||
		len(s.FailsWith) > 0 || slices.ContainsFunc(s.Steps, Step.speaks)
}

// expects reports whether it looks for certain words.
func (s Step) expects() bool {
	return len(s.Shows)+len(s.FailsWith) > 0 || slices.ContainsFunc(s.Steps, Step.expects)
}

// sequence has the outputs of its steps, or only of those that look for words if any does.
func (c *compiler) sequence(steps []Step) action {
	actions, choosy := make([]action, len(steps)), slices.ContainsFunc(steps, Step.expects)
	for i, s := range steps {
		actions[i] = c.step(s)
	}
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		var outputs []string
		for i, act := range actions {
			output, err := act(ctx, p)
			if err != nil {
				return output, err
			} else if output != "" && (!choosy || steps[i].expects()) {
				outputs = append(outputs, output)
			}
		}
		return strings.Join(outputs, "\n"), nil
	}
}

// expect applies shows and failsWith. The output is then the lines that hold the words.
func (s Step) expect(act action) action {
	if len(s.Shows)+len(s.FailsWith) == 0 {
		return act
	}
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		output, err := act(ctx, p)
		switch {
		case len(s.Shows) > 0 && err != nil:
			return "", err
		case len(s.Shows) > 0:
			lines, err := holding(output, s.Shows)
			if err != nil {
				return "", kit.Damage(err.Error())
			}
			return lines, nil
		case err == nil:
			return "", kit.Damage(fmt.Sprintf("it worked, where it should fail with %q", s.FailsWith[0]))
		}
		// Another error may be one of looking, so it is no damage.
		if lines, missing := holding(output, s.FailsWith); missing == nil {
			return lines, nil
		}
		return holding(err.Error(), s.FailsWith)
	}
}

// holding is the last line of said that has each of the fragments.
func holding(said string, fragments []string) (string, error) {
	var lines []string
	for _, fragment := range fragments {
		at := strings.LastIndex(said, fragment)
		if at < 0 {
			return "", fmt.Errorf("%q is not in %q", fragment, text.Clip(text.LastLine(said), 400))
		}
		rest, _, _ := strings.Cut(said[at+len(fragment):], "\n")
		if line := strings.TrimSpace(said[strings.LastIndexByte(said[:at], '\n')+1:at] + fragment + rest); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return text.Clip(strings.Join(lines, " "), 1000), nil
}
