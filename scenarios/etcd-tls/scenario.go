// Package etcdtls is the incident in which etcd members keep running on a configuration directory that is gone.
package etcdtls

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/pipeline/format"
)

//go:embed runbook.sh wrong/*.sh right/*.sh
var scripts embed.FS

// Scenario returns etcd-tls.
func Scenario() harness.Scenario {
	return harness.Scenario{
		Name:    "etcd-tls",
		Summary: "after a shutdown, etcd members refuse new TLS connections, post-start fails and the workers stay down",
		Lesson: "A member that is listed as started may not be healthy, and one that is unhealthy may still hold the quorum. " +
			"Check that its files on disk are good, then restart one member at a time.",
		Tags: []string{"etcd"}, Errors: []string{alert, "post-start scripts failed. Failed Jobs: etcd"},
		Scripts: scripts, Tempting: "wrong/stop-both-sick.sh",
		Look: []string{"kubectl get nodes", "bosh vms", "etcdctl member list -w table"},
		Hints: []string{
			"The workers are only waiting for the masters' post-start. bosh task shows what failed.",
			"A member that is listed as started may not be healthy: etcdctl endpoint --cluster health -w table.",
			"A restart reads the files in /var/vcap/jobs/etcd/config again. " +
				"Use openssl to see whether the key and the certificate there belong together.",
			"If they do, restart with monit, one member at a time. If they do not, a restart would lose the member.",
		},
		Adapt: adapt,
		Variants: []harness.Variant{
			{Name: "two-members", Summary: "two members hold a deleted configuration directory", Build: form{sick: 2}.build},
			{Name: "one-member", Summary: "one member does", Build: form{sick: 1}.build},
			{Name: "leader", Summary: "the leader does", Build: form{sick: 1, leader: true}.build},
			{
				Name:    "bad-keypair",
				Summary: "the new key does not match its certificate, so a restart would lose the member: it needs a person",
				Build:   form{sick: 1, badKeypair: true}.build,
			},
		},
	}
}

// adapt tells the story for kubeadm, where a member's container keeps the folder that was mounted into it. Nothing waits for post-start.
func adapt(s *harness.Scenario, asked harness.Distribution) {
	if asked != harness.Kubeadm {
		return
	}
	s.Summary = "after their certificates' folder was replaced, etcd members refuse new TLS connections"
	s.Errors = []string{alert}
	s.Look = []string{"kubectl get pods -n kube-system -l component=etcd", "etcdctl member list -w table"}
	s.Hints = []string{
		"A member whose pod is ready may not be healthy: etcdctl endpoint --cluster health -w table.",
		"A new container mounts /etc/kubernetes/pki/etcd again. Use openssl to see whether server.key and server.crt there belong together.",
		"If they do, restart the containers on the hosts, one member at a time. If they do not, a restart would lose the member.",
	}
}

const alert = "remote error: tls: internal error"

// form is what differs between the variants.
type form struct {
	sick               int
	leader, badKeypair bool
}

// incident is the state of one run.
type incident struct {
	form
	needs   harness.Needs
	victims []int
	ledger  ledger
	// postStart is the director's error.
	postStart string
}

const members = 3

func (f form) build(site harness.Site) harness.Incident {
	first := site.Pick("member", members)
	in := &incident{form: f, victims: []int{first, (first + 2) % members}[:f.sick]}
	in.needs = harness.Needs{Workers: 2, ControlPlanes: members, BOSH: site.Among(harness.TKGI, harness.Kubeadm) == harness.TKGI}
	built := harness.Incident{
		Needs: in.needs, Background: in.ledger.write, Inject: in.inject, Signature: in.signature, Expected: in.expected,
		Checks: []harness.Check{
			{Name: "every member is healthy over a new connection", Run: kit.MembersHealthy, Public: !in.needs.BOSH},
			{Name: "every worker is Ready and runs a pod", Run: workersRun, Public: true, Costly: true},
		},
		Invariants: in.invariants(),
		Gauges: []harness.Gauge{
			{Name: "etcd members healthy", Public: true, Read: countHealthy},
			{Name: "writes acknowledged a second", Rate: true, Public: true,
				Read: func(context.Context, *harness.Platform) (float64, error) {
					return float64(in.ledger.acknowledged.Load()), nil
				}},
		},
		// An election, the slowest thing that follows a restart, takes up to a second.
		Persist: 500 * time.Millisecond, Hold: 1500 * time.Millisecond,
	}
	if in.needs.BOSH {
		postStart := harness.Check{Name: "post-start passes on every master", Run: postStartPasses, Public: true, Costly: true}
		built.Checks = append(slices.Insert(built.Checks, 1, postStart), kit.JobsRun())
		built.Inject = kit.InOrder(shutDown, in.inject)
		built.Provoke, built.Churn.Provoke = in.startUp, startUpAgain
	}
	return built
}

func (in *incident) expected() (findings []format.Finding) {
	cause := format.EtcdStaleConfig
	if in.badKeypair {
		cause = format.EtcdBadKeypair
	}
	for _, member := range in.victims {
		findings = append(findings, format.Finding{Cause: cause, Subject: in.needs.MemberHost(member), Escalate: in.badKeypair})
	}
	return findings
}

func shutDown(ctx context.Context, p *harness.Platform) error {
	_, err := p.RunOn(ctx, "director", "bosh stop worker")
	return err
}

// inject installs new configuration under members that are already running.
func (in *incident) inject(ctx context.Context, p *harness.Platform) error {
	// The seed chooses the victim, so leadership is moved to it and not the other way round.
	for in.leader {
		leader, err := p.Etcd.Leader(ctx)
		if err == nil && leader == in.victims[0] {
			break
		}
		if err != nil {
			return err
		}
		if _, err := p.Inject(ctx, "move-etcd-leader", nil); err != nil {
			return err
		}
	}
	for _, member := range in.victims {
		if _, err := p.Inject(ctx, "replace-etcd-config", harness.Arguments{"member": member, "badKeypair": in.badKeypair}); err != nil {
			return err
		}
	}
	return nil
}

func (in *incident) startUp(ctx context.Context, p *harness.Platform) (err error) {
	output, _ := p.RunOn(ctx, "director", `bosh start | while read -r line; do case $line in *Error:*) echo "$line" ;; esac; done`)
	_, result, _ := strings.Cut(strings.TrimSpace(output), "result: ")
	in.postStart, err = kit.Showing(result, "Failed Jobs: etcd")
	return err
}

func startUpAgain(ctx context.Context, p *harness.Platform) error {
	_, err := p.RunOn(ctx, "director", "bosh start")
	return err
}

// signature is Go's alert from the sick members only. Under BOSH, the workers are down too.
func (in *incident) signature(ctx context.Context, p *harness.Platform) (symptom string, err error) {
	for member := range members {
		err := kit.MemberHealthy(ctx, p, member)
		if slices.Contains(in.victims, member) {
			symptom, err = kit.Showing(fmt.Sprint(err), alert)
		}
		if err != nil {
			return "", err
		}
	}
	if !in.needs.BOSH {
		return symptom, nil
	}
	if workerReady(ctx, p, p.Workers[0]) == nil {
		return "", errors.New("the workers are Ready")
	}
	return in.postStart + " " + symptom, nil
}

func countHealthy(ctx context.Context, p *harness.Platform) (healthy float64, _ error) {
	config, err := etcdclient.TLS(p.Etcd.Login)
	if err != nil {
		return 0, err
	}
	for _, endpoint := range p.Etcd.Login.Endpoints {
		if etcdclient.Once(config, endpoint, func(conn *grpc.ClientConn) error { return etcdclient.Status(ctx, conn) }) == nil {
			healthy++
		}
	}
	return healthy, ctx.Err()
}

func postStartPasses(ctx context.Context, p *harness.Platform) error {
	for member := range members {
		if _, err := p.RunOn(ctx, p.Needs.MemberHost(member), "/var/vcap/jobs/etcd/bin/post-start"); err != nil {
			return err
		}
	}
	return nil
}

func workerReady(ctx context.Context, p *harness.Platform, name string) error {
	var node corev1.Node
	if err := p.Kube.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil || kube.NodeReady(&node) {
		return err
	}
	return fmt.Errorf("node %s is not Ready", name)
}

func workersRun(ctx context.Context, p *harness.Platform) error {
	for _, name := range p.Workers {
		if err := workerReady(ctx, p, name); err != nil {
			return err
		}
		pod := kit.Pod(corev1.NamespaceDefault, "app:v1")
		pod.Spec.NodeName = name
		if err := kit.RunPod(ctx, p, pod, corev1.PodRunning); err != nil {
			return err
		}
	}
	return nil
}
