// Package format defines the two files that a remediation shares with its
// caller: the target that it reads and the findings that it appends.
package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Cause is the published identifier of a root cause.
type Cause string

// The causes that the built-in scenarios and the pipeline know.
const (
	NodeVMInaccessible    Cause = "node-vm-inaccessible"
	WebhookBackendDown    Cause = "webhook-backend-down"
	WebhookBackendFragile Cause = "webhook-backend-fragile"
	WebhookBeforeService  Cause = "webhook-before-service"
	ClusterDNSDown        Cause = "cluster-dns-down"
	EtcdStaleConfig       Cause = "etcd-stale-config"
	EtcdBadKeypair        Cause = "etcd-bad-keypair"
	OverlayMTU            Cause = "overlay-mtu"
	PhysicalMTU           Cause = "physical-mtu"
	IPPoolOverlap         Cause = "ip-pool-overlap"
	HostnameUnderscore    Cause = "hostname-underscore"
	NSXUnhealthy          Cause = "nsx-unhealthy"
	HyperbusMissing       Cause = "hyperbus-missing"
	HyperbusUnhealthy     Cause = "hyperbus-unhealthy"
	PostDeployOff         Cause = "post-deploy-off"
	NodeAgentDown         Cause = "node-agent-down"
	NCPDisconnected       Cause = "ncp-disconnected"
	EtcdMemberUnhealthy   Cause = "etcd-member-unhealthy"
	HealUnfinished        Cause = "heal-unfinished"
	WebhookCAMismatch     Cause = "webhook-ca-mismatch"
	WebhookStarvesLeases  Cause = "webhook-starves-leases"
	APIServiceUnavailable Cause = "apiservice-unavailable"
	EtcdCertExpired       Cause = "etcd-cert-expired"
	EtcdNoSpace           Cause = "etcd-nospace"
	CSIDeadSession        Cause = "csi-dead-session"
	CSILoginRefused       Cause = "csi-login-refused"
	CorefileInvalid       Cause = "corefile-invalid"
)

// Subject says what a finding of this cause names. It is empty for a cause that is not published.
func (c Cause) Subject() string { return subjects[c] }

// IsSymptom is true for a published name that says what fails, and not why.
func (c Cause) IsSymptom() bool { return slices.Contains(symptoms, c) }

// Causes lists those that are published.
func Causes() []Cause { return slices.Sorted(maps.Keys(subjects)) }

var ownCause = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*/[a-z0-9][a-z0-9-]*$`)

// Check refuses a cause that is neither published nor of the form TEAM/NAME, which is how a typo shows.
func (c Cause) Check() error {
	if c.Subject() != "" || ownCause.MatchString(string(c)) {
		return nil
	}
	var names []string
	for _, known := range Causes() {
		names = append(names, string(known))
	}
	return fmt.Errorf("%w; a cause of your own is TEAM/NAME, such as acme/disk-full", text.Unknown("cause", string(c), names))
}

// ByHandVariable is set in a shell where a person looks around. What doctor shows there is not yet that person's finding.
const ByHandVariable = "RELAPSE_BY_HAND"

// Finding is one diagnosis: one line of the file named by RELAPSE_FINDINGS.
type Finding struct {
	Cause    Cause  `json:"cause"`
	Subject  string `json:"subject"`
	Evidence string `json:"evidence"`
	// Escalate says that a person has to act.
	Escalate bool `json:"escalate"`
	// PointsAt has the subjects of the objects that a symptom leads to. Only the first six count.
	PointsAt []string `json:"pointsAt,omitempty"`
	// SeenAs is set only on a scenario's true cause.
	SeenAs *Sighting `json:"-"`
}

// MostPointedAt keeps a symptom from being right by pointing at everything.
const MostPointedAt = 6

// Sighting is the symptom that counts as having found a cause.
type Sighting struct {
	// Symptom is one of the symptoms that doctor reports.
	Symptom Cause `json:"symptom"`
	// Subject is what the symptom has to name or point at. By default any will do.
	Subject string `json:"subject,omitempty"`
	// Says is a part of its evidence.
	Says string `json:"says,omitempty"`
}

// Finds reports whether a finding accounts for a true cause. A published cause has to be named. For a team's own cause, which doctor
// cannot know, a symptom that points at its subject will do.
func (f Finding) Finds(truth Finding) bool {
	switch seen := truth.SeenAs; {
	case f.Cause == truth.Cause && f.Subject == truth.Subject:
		return true
	case seen != nil:
		return f.Cause == seen.Symptom && (seen.Subject == "" || f.pointsAt(seen.Subject)) && strings.Contains(f.Evidence, seen.Says)
	}
	return f.Cause.IsSymptom() && ownCause.MatchString(string(truth.Cause)) && f.pointsAt(truth.Subject)
}

func (f Finding) pointsAt(subject string) bool {
	return f.Subject == subject || slices.Contains(f.PointsAt[:min(len(f.PointsAt), MostPointedAt)], subject)
}

// AppendFinding adds one line to a findings file.
func AppendFinding(path string, f Finding) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(f), file.Close())
}

// ReadFindings returns every well-formed finding, and one error for each line that is not.
func ReadFindings(r io.Reader) (findings []Finding, problems []error) {
	lines := bufio.NewReader(r)
	for n := 1; ; n++ {
		line, err := lines.ReadBytes('\n')
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(line) > 0 {
			var f Finding
			switch err := json.Unmarshal(line, &f); {
			case err != nil:
				problems = append(problems, fmt.Errorf("findings line %d: %w", n, err))
			case f.Cause == "":
				problems = append(problems, fmt.Errorf(`findings line %d: no "cause"`, n))
			default:
				findings = append(findings, f)
			}
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				problems = append(problems, err)
			}
			return findings, problems
		}
	}
}
