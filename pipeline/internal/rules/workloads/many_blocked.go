package workloads

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "many-namespaces-blocked",
		System:  rule.Workloads,
		Symptom: true,
		Subject: `the webhook's or the policy's name, or the word "image-pulls"`,
		Evidence: "In three or more namespaces, one webhook or admission policy denies pods for one reason, or images cannot be pulled " +
			"because of the network or the registry",
		Reads:  workload.Reads(),
		Detect: detectManyBlocked,
	})
}

// manyNamespaces is how many namespaces have to meet one obstacle before it is unlikely to be each tenant's own mistake.
const manyNamespaces = 3

var (
	// Gatekeeper has one webhook for all its constraints, and starts its answer with the constraint's name in brackets.
	webhookDenial = regexp.MustCompile(`admission webhook "([^"]+)" denied the request:? ?(\[[^\]]+\])?((?s).*)`)
	policyDenial  = regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'.* denied request`)
	unknownHost   = regexp.MustCompile(`lookup ([^\s:]+).*no such host`)
	networkError  = regexp.MustCompile(`dial tcp|i/o timeout|TLS handshake timeout|connection reset|toomanyrequests|` +
		`\b(429 Too Many|50\d (Internal|Bad Gateway|Service|Gateway))|status( code)?:? (429|5\d\d)\b`)

	imagePulls = plan.Object{Kind: "Registry", Name: "image-pulls"}
)

// obstacle is something outside a workload that keeps it from getting pods.
type obstacle struct {
	plan.Object
	// detail tells apart the rules of one webhook, and the registries whose names do not resolve.
	detail string
}

// link is the obstacle in a chain. A workload's finding blames it, and so folds only under the finding about its own obstacle.
func (o obstacle) link() plan.Object {
	return plan.Object{Kind: o.Kind, Name: strings.TrimSpace(o.Name + " " + o.detail)}
}

// blamedObstacle is empty if the workload has met no obstacle.
func blamedObstacle(w *workload.Workload) []plan.Object {
	if o, words := obstacleOf(w); words != "" {
		return []plan.Object{o.link()}
	}
	return nil
}

// obstacleOf also returns the error that shows the obstacle, which is empty if the workload has met none.
func obstacleOf(w *workload.Workload) (obstacle, string) {
	if denial := webhookDenial.FindStringSubmatch(w.Refusal); denial != nil {
		broken := denial[2]
		if broken == "" {
			broken = wording(denial[3], w)
		}
		return obstacle{plan.Object{Kind: "Webhook", Name: denial[1]}, broken}, w.Refusal
	}
	if denial := policyDenial.FindStringSubmatch(w.Refusal); denial != nil {
		return obstacle{Object: plan.Object{Kind: "ValidatingAdmissionPolicy", Name: denial[1]}}, w.Refusal
	}
	trouble := w.Trouble
	if trouble == nil || !networkError.MatchString(trouble.PullError) {
		return obstacle{}, ""
	}
	if host := unknownHost.FindStringSubmatch(trouble.PullError); host != nil {
		return obstacle{imagePulls, host[1]}, trouble.PullError
	}
	return obstacle{Object: imagePulls}, trouble.PullError
}

var plainWord = regexp.MustCompile(`^[A-Za-z]+$`)

// wording is a denial without the names, paths and numbers in it, so that one rule reads the same for every workload.
func wording(denial string, w *workload.Workload) string {
	names := []string{w.Namespace, w.Name}
	for _, c := range w.Spec().Containers {
		names = append(names, c.Name, c.Image)
	}
	var words []string
	for word := range strings.FieldsSeq(denial) {
		word = strings.TrimRight(word, ".,:;")
		if plainWord.MatchString(word) && !slices.Contains(names, word) {
			words = append(words, word)
		}
	}
	return text.Clip(strings.Join(words, " "), 400)
}

func detectManyBlocked(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	all, err := workload.List(v)
	var obstacles []obstacle
	blocked := map[obstacle][]*workload.Workload{}
	for _, w := range all {
		o, words := obstacleOf(w)
		if words == "" {
			continue
		}
		if blocked[o] == nil {
			obstacles = append(obstacles, o)
		}
		blocked[o] = append(blocked[o], w)
	}
	for _, o := range obstacles {
		var namespaces []string
		for _, w := range blocked[o] {
			namespaces = append(namespaces, w.Namespace)
		}
		namespaces = rule.Distinct(namespaces)
		if len(namespaces) < manyNamespaces {
			continue
		}
		first := blocked[o][0]
		_, words := obstacleOf(first)
		what, advice := "are denied pods by "+o.Name+" for one reason", "find out what has changed in that policy"
		if o.Object == imagePulls {
			what, advice = "cannot pull images", "check the registry, and the nodes' route to it"
		}
		evidence := fmt.Sprintf("workloads in %d namespaces (%s) %s. The error of %s is: %s", len(namespaces), text.Some(namespaces), what,
			first.Subject(), words)
		events := v.Kubectl("get", "events", "-A", "--field-selector", "type=Warning")
		d := plan.Escalate(o.Name, evidence, advice, events)
		found = append(found, d.Affecting("new pods in those namespaces, and perhaps in all").Through(o.link()))
	}
	return found, err
}
