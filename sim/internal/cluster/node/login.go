package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/credentialprovider"
	credentialsecrets "k8s.io/kubernetes/pkg/credentialprovider/secrets"
	"k8s.io/kubernetes/pkg/util/parsers"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Login is the one account with which some images can be pulled.
type Login struct {
	Images             []string
	Username, Password string
}

// RequireLogin replaces any earlier login. With no images, every pull is anonymous again.
func (r *Registry) RequireLogin(login Login) { r.login.Store(&login) }

// logIn tries the pod's pull Secrets, which the kubelet's own code matches to the image. An error has containerd's words.
func (p *pod) logIn(ctx context.Context, reference string) error {
	login := p.node.Registry.login.Load()
	if login == nil || !slices.ContainsFunc(login.Images, func(pattern string) bool { return fixture.MatchImage(pattern, reference) }) {
		return nil
	}
	repository, tag, digest, err := parsers.ParseImageName(reference)
	if err != nil {
		return err
	}
	keyring, err := credentialsecrets.MakeDockerKeyring(p.pullSecrets(ctx), &credentialprovider.BasicDockerKeyring{})
	if err != nil {
		return err
	}
	accounts, found := keyring.Lookup(repository)
	if !found {
		return errors.New("pull access denied, repository does not exist or may require authorization: " +
			"authorization failed: no basic auth credentials")
	}
	for _, account := range accounts {
		if account.Username == login.Username && account.Password == login.Password {
			return nil
		}
	}
	host, name, _ := strings.Cut(repository, "/")
	return fmt.Errorf("unexpected status from HEAD request to https://%s/v2/%s/manifests/%s: 401 Unauthorized",
		host, name, cmp.Or(digest, tag))
}

// pullSecrets has those of the service account too, which admission has copied into the pod.
func (p *pod) pullSecrets(ctx context.Context) (secrets []corev1.Secret) {
	pod := p.latest.Load()
	var missing []string
	for _, named := range pod.Spec.ImagePullSecrets {
		secret, err := p.node.Client.CoreV1().Secrets(pod.Namespace).Get(ctx, named.Name, metav1.GetOptions{})
		if err != nil {
			missing = append(missing, named.Name)
			continue
		}
		secrets = append(secrets, *secret)
	}
	if len(missing) > 0 {
		p.warn("FailedToRetrieveImagePullSecret", fmt.Sprintf(
			"Unable to retrieve some image pull secrets (%s); attempting to pull the image may not succeed.", strings.Join(missing, ", ")))
	}
	return secrets
}
