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
