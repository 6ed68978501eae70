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
	"os"
)

// Cause is the published identifier of a root cause.
type Cause string

// The causes that the built-in scenarios have, each with the form of its subject.
const (
	NodeVMInaccessible    Cause = "node-vm-inaccessible"    // the VM's name
	WebhookBackendDown    Cause = "webhook-backend-down"    // the webhook configuration's name
	WebhookBackendFragile Cause = "webhook-backend-fragile" // the webhook configuration's name
	WebhookBeforeService  Cause = "webhook-before-service"  // the webhook configuration's name
	ClusterDNSDown        Cause = "cluster-dns-down"        // the DNS Service, as NAMESPACE/NAME
	EtcdStaleConfig       Cause = "etcd-stale-config"       // the member's host, as master/N
	EtcdBadKeypair        Cause = "etcd-bad-keypair"        // the member's host, as master/N
	OverlayMTU            Cause = "overlay-mtu"             // the uplink profile's id
	PhysicalMTU           Cause = "physical-mtu"            // the word "underlay"
	IPPoolOverlap         Cause = "ip-pool-overlap"         // both pool ids, sorted, joined by a comma
	HostnameUnderscore    Cause = "hostname-underscore"     // the external hostname
	NSXUnhealthy          Cause = "nsx-unhealthy"           // "control-cluster", "management-cluster" or a transport node's name
	HyperbusMissing       Cause = "hyperbus-missing"        // the ESXi host's name
	HyperbusUnhealthy     Cause = "hyperbus-unhealthy"      // the ESXi host's name
	PostDeployOff         Cause = "post-deploy-off"         // the word "director"
	NodeAgentDown         Cause = "node-agent-down"         // the worker, as worker/N
	NCPDisconnected       Cause = "ncp-disconnected"        // the word "ncp"
)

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
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 {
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
