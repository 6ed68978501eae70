package nodes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "kubelet-cert-not-renewed",
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  "the signer's name",
		Evidence: "A kubelet has asked in vain for a serving or a client certificate for over an hour, and is still asking",
		Reads:    []string{"certificatesigningrequests.certificates.k8s.io"},
		Detect:   detectNotRenewed,
	})
}

// A kubelet asks for a new certificate once most of the old one's life has passed, and asks again after each 15 minutes with no answer:
// https://github.com/kubernetes/client-go/blob/master/util/certificate/certificate_manager.go.
const (
	// stillAsking is the greatest age of the latest request of a kubelet that has not given up.
	stillAsking = 20 * time.Minute
	// approvalGrace leaves time for an approver that runs only now and then.
	approvalGrace = time.Hour
)

func detectNotRenewed(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	all, err := signingRequests(v)
	for _, signer := range []string{certificatesv1.KubeletServingSignerName, certificatesv1.KubeAPIServerClientKubeletSignerName} {
		waiting := waitingKubelets(v, all, signer)
		if len(waiting) == 0 {
			continue
		}
		evidence := "for over an hour no certificate has been issued for the requests of " + text.Some(waiting) +
			". A kubelet asks only when it has no certificate, or when most of that certificate's life has passed"
		d := plan.Escalate(signer, evidence, "find out why the requests are not approved or not signed",
			v.Kubectl("get", "csr", "--field-selector", "spec.signerName="+signer))
		found = append(found, d.Affecting(fmt.Sprintf("the pods on %s, once the certificates expire", text.Count(len(waiting), "node"))))
	}
	return found, err
}

// waitingKubelets names the nodes that keep asking a signer in vain.
func waitingKubelets(v *access.View, all []*certificatesv1.CertificateSigningRequest, signer string) (nodes []string) {
	byNode := map[string][]*certificatesv1.CertificateSigningRequest{}
	for _, request := range all {
		node, ofNode := strings.CutPrefix(request.Spec.Username, "system:node:")
		if ofNode && request.Spec.SignerName == signer {
			byNode[node] = append(byNode[node], request)
		}
	}
	for node, requests := range byNode {
		if keepsAsking(v, requests) {
			nodes = append(nodes, node)
		}
	}
	return rule.Distinct(nodes)
}

// keepsAsking needs an unbroken series of requests up to now, since those that were never answered stay for a day after one has been.
func keepsAsking(v *access.View, requests []*certificatesv1.CertificateSigningRequest) bool {
	slices.SortFunc(requests, func(a, b *certificatesv1.CertificateSigningRequest) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	next := v.Now()
	for _, request := range requests {
		made := request.CreationTimestamp.Time
		if len(request.Status.Certificate) > 0 || next.Sub(made) > stillAsking {
			return false
		}
		if v.Since(made) > approvalGrace {
			return true
		}
		next = made
	}
	return false
}
