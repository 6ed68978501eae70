package kind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
)

// relapse runs kubeadm itself, with the configuration that kind has written, so that it can prepare the nodes before and meanwhile.

// initScript gives kubeadm the run's authority, so that the run's kubeconfigs work. Root gets the kubeconfig that kubeadm recommends.
const initScript = `install -D -m 644 ` + realnode.Private + `/ca.crt /etc/kubernetes/pki/ca.crt
install -m 600 ` + realnode.Private + `/ca.key /etc/kubernetes/pki/ca.key
kubeadm init --config /kind/kubeadm.conf --skip-token-print
install -D -m 600 /etc/kubernetes/admin.conf /root/.kube/config`

// storageScript adds the default StorageClass, as kind would.
const storageScript = `if [ -e /kind/manifests/default-storage.yaml ]; then cat /kind/manifests/default-storage.yaml; else echo '
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/host-path'
fi | kubectl --kubeconfig /etc/kubernetes/admin.conf create --validate=false --filename -`

var kubeadmError = regexp.MustCompile(`(?m)^error.*`)

func (c *Cluster) kubeadm(n *node, script string) error {
	output, err := shell(n, "exec 2>&1\n"+script)
	fmt.Fprintf(c.Log("kind"), "kubeadm on %s:\n%s\n", n, output)
	if err != nil {
		why := cmp.Or(string(kubeadmError.Find(output)), text.LastLine(string(output)), err.Error())
		return fmt.Errorf("run kubeadm on %s: %s; see kind.log", n, why)
	}
	return nil
}

// join first waits for controller-manager to sign the cluster's description. kubeadm would look again only after 5 seconds.
func (c *Cluster) join(ctx context.Context, worker *node, admin *rest.Config) error {
	api, err := kube.Client(admin)
	if err != nil {
		return fmt.Errorf("make a Kubernetes client: %w", err)
	}
	err = kube.Await(ctx, api, &corev1.ConfigMapList{}, func(ctx context.Context) error {
		var info corev1.ConfigMap
		if err := api.Get(ctx, client.ObjectKey{Namespace: metav1.NamespacePublic, Name: "cluster-info"}, &info); err != nil {
			return err
		}
		if len(info.Data) < 2 {
			return errors.New("it has no signature beside its kubeconfig")
		}
		return nil
	}, client.InNamespace(metav1.NamespacePublic))
	if err != nil {
		return fmt.Errorf("wait for cluster-info: %w", err)
	}
	return c.kubeadm(worker, "kubeadm join --config /kind/kubeadm.conf")
}

// forgetJoining deletes the requests for the kubelets' first certificates, as controller-manager does after an hour.
func forgetJoining(ctx context.Context, api client.WithWatch) error {
	err := kube.Await(ctx, api, &certificatesv1.CertificateSigningRequestList{}, func(ctx context.Context) error {
		var requests certificatesv1.CertificateSigningRequestList
		if err := api.List(ctx, &requests); err != nil {
			return err
		}
		for _, request := range requests.Items {
			if len(request.Status.Certificate) == 0 {
				return fmt.Errorf("%s is not signed", request.Name)
			}
		}
		return api.DeleteAllOf(ctx, &certificatesv1.CertificateSigningRequest{})
	})
	if err != nil {
		return fmt.Errorf("delete the kubelets' requests for certificates: %w", err)
	}
	return nil
}
