package nodes

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const csrPending = "kubelet-csr-pending"

func init() {
	rule.Register(rule.Rule{
		Cause:    csrPending,
		System:   rule.Nodes,
		Subject:  "the signer's name, kubernetes.io/kubelet-serving",
		Evidence: "Nobody approves kubelets' requests for serving certificates, and a pod's log on such a node fails with a TLS error",
		Remedy:   "Escalate, and name the requests whose names and addresses are their nodes' own",
		Reads:    []string{"certificatesigningrequests.certificates.k8s.io", "nodes", "pods", "pods/log"},
		Detect:   detectPendingRequests,
	})
}

var signingRequests = access.Every[*certificatesv1.CertificateSigningRequest](&certificatesv1.CertificateSigningRequestList{}, nil)

func detectPendingRequests(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := signingRequests(v)
	pending := rule.Where(all, func(r *certificatesv1.CertificateSigningRequest) bool {
		return r.Spec.SignerName == certificatesv1.KubeletServingSignerName && len(r.Status.Conditions) == 0
	})
	if len(pending) == 0 {
		return nil, err
	}
	nodes, err := access.Nodes(v)
	if err != nil {
		return nil, err
	}
	var genuine, doubtful, waiting []string
	for _, request := range pending {
		if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return asksForItself(request, node) }); i >= 0 {
			genuine, waiting = append(genuine, request.Name), append(waiting, nodes[i].Name)
		} else {
			doubtful = append(doubtful, request.Name)
		}
	}
	// A pending renewal does no harm while the old certificate lasts.
	failure, err := logFailure(ctx, v, waiting)
	if !strings.Contains(failure, "tls: ") {
		return nil, err
	}
	evidence := fmt.Sprintf("approval is pending for %s, from %s, and %s", text.Count(len(genuine), "request"),
		text.Some(rule.Distinct(waiting)), failure)
	advice := "approve the requests that match their nodes, and install an approver"
	if len(doubtful) > 0 {
		advice += ". Do not approve " + text.Some(doubtful) + ", whose names or addresses are not the requester's"
	}
	d := plan.Escalate(certificatesv1.KubeletServingSignerName, evidence, advice,
		v.Kubectl(append([]string{"certificate", "approve"}, genuine...)...))
	return []plan.Diagnosis{d.Affecting("logs, exec and metrics of every pod on those nodes")}, nil
}

// asksForItself reports whether a node made the request, and asks only for its own names and addresses.
func asksForItself(request *certificatesv1.CertificateSigningRequest, node *corev1.Node) bool {
	if request.Spec.Username != "system:node:"+node.Name {
		return false
	}
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return false
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil || asked.Subject.CommonName != request.Spec.Username || len(asked.URIs)+len(asked.EmailAddresses) > 0 {
		return false
	}
	names := asked.DNSNames
	for _, ip := range asked.IPAddresses {
		names = append(names, ip.String())
	}
	return !slices.ContainsFunc(names, func(name string) bool {
		return name != node.Name && !slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
			return a.Address == name
		})
	})
}
