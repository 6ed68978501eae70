package etcd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.EtcdCertExpired,
		System:   rule.Etcd,
		Subject:  "the member's host, such as master/1 or control-plane-1",
		Evidence: "A new connection finds the certificate expired, and so does `kubeadm` or `openssl` on the host",
		Remedy: "Have kubeadm renew etcd's certificates on each host, and restart nothing. " +
			"Escalate if the host has no kubeadm, or if other certificates of the control plane have expired too",
		Detect: withCluster((*cluster).certExpired),
	})
}

// expired is this client's word on a member's certificate. A member's word on the client's certificate is another.
const expired = "x509: certificate has expired"

// reloaded are the certificates that their users read again at each handshake. kubeadm issues these and six more on the same day:
// https://kubernetes.io/docs/tasks/administer-cluster/kubeadm/kubeadm-certs/
var reloaded = []string{"etcd-server", "etcd-peer", "etcd-healthcheck-client", "apiserver-etcd-client"}

// certExpired asks the hosts. With every certificate expired there is no list of members, and this machine's clock may be wrong.
func (c *cluster) certExpired(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	members := c.having(expired)
	if len(members) == 0 {
		return nil, nil
	}
	d := plan.Diagnosis{Affected: "every new client of those members; the API server too, as soon as it or they restart"}
	var handOver string
	hosts, unchecked := memberHosts(v)
	byName := func(a, b memberHost) int { return strings.Compare(a.name, b.name) }
	for _, h := range slices.SortedFunc(maps.Values(hosts), byName) {
		host := h.name
		names, err := h.expiredCertificates(ctx, v)
		evidence := "kubeadm has these certificates as expired: " + strings.Join(names, ", ")
		switch {
		case (err != nil || !h.static) && h.fileExpired(ctx, v):
			evidence = "the certificate on its disk has expired"
			handOver = "kubeadm does not manage it: " +
				"rotate it with the platform's own tool, such as tkgi rotate-certificates, and restart nothing"
			d.Manual = append(d.Manual, c.Remote(host, h.showExpiry()))
		case err != nil || !slices.Contains(names, "etcd-server"):
			unchecked = errors.Join(unchecked, err)
			continue
		case slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(reloaded, name) }):
			handOver = "renewing etcd's alone would leave the cluster down: renew them all, then restart the control plane's static pods " +
				"on one host at a time, and take a new admin.conf. An expired authority has to be replaced first"
			d.Manual = append(d.Manual, c.Remote(host, "sudo kubeadm certs renew all"))
		default:
			d.Steps = append(d.Steps, renew(host, names)...)
		}
		d.Findings = append(d.Findings, format.Finding{Subject: host, Evidence: evidence})
	}
	if len(d.Findings) == 0 {
		return nil, unchecked
	}
	if handOver == "" && len(d.Findings) != len(members) {
		handOver = fmt.Sprintf("%s confirmed that, for %s: check the clocks, and the hosts that the target lacks",
			text.Count(len(d.Findings), "host"), text.Count(len(members), "member"))
	}
	for _, m := range members {
		await := plan.Do(action.AwaitMember{URL: m.url}, "wait for member "+m.name, "a new connection is the proof")
		d.Steps = append(d.Steps, await.Lasting())
	}
	if handOver != "" {
		d = d.HandOver(c.Systems, handOver)
	}
	return []plan.Diagnosis{d.Through(objects(members)...)}, unchecked
}

func renew(host string, names []string) (steps []plan.Step) {
	for _, name := range names {
		steps = append(steps, plan.Do(action.RenewCertificate{Host: host, Name: name}, "renew certificate "+name+" on "+host,
			"each host's has its own names, and it is read at the next handshake").Lasting())
	}
	return steps
}

// expiredCertificates asks kubeadm, which BOSH's masters do not have.
func (h memberHost) expiredCertificates(ctx context.Context, v *access.View) ([]string, error) {
	if !h.static {
		return nil, nil
	}
	return action.ExpiredCertificates(ctx, v.Systems, h.name)
}

func (h memberHost) showExpiry() string {
	return text.Command("sudo", "openssl", "x509", "-in", h.pair.CertFile, "-noout", "-enddate")
}

// fileExpired is false if the certificate cannot be read.
func (h memberHost) fileExpired(ctx context.Context, v *access.View) bool {
	output, err := v.Run(ctx, h.name, h.showExpiry())
	if err != nil {
		return false
	}
	end, err := rule.ParseEndDate(output)
	return err == nil && v.Now().After(end)
}
