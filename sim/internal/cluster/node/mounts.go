package node

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"syscall"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

type volumeFile struct{ volume, name string }

// mounts are a pod's ConfigMap and Secret files as they were when a container started, and its token.
type mounts struct {
	files map[volumeFile][]byte
	token string
}

// mount asks for a token only if it is given none.
func (n *Node) mount(ctx context.Context, pod *corev1.Pod, token string) (mounts, error) {
	m := mounts{files: map[volumeFile][]byte{}, token: token}
	core := n.Client.CoreV1()
	for _, volume := range pod.Spec.Volumes {
		var err error
		switch {
		case volume.Secret != nil:
			var secret *corev1.Secret
			if secret, err = core.Secrets(pod.Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{}); err == nil {
				for name, data := range secret.Data {
					m.files[volumeFile{volume.Name, name}] = data
				}
			} else if ptr.Deref(volume.Secret.Optional, false) {
				err = nil
			}
		case volume.ConfigMap != nil:
			var config *corev1.ConfigMap
			if config, err = core.ConfigMaps(pod.Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{}); err == nil {
				for name, data := range config.Data {
					m.files[volumeFile{volume.Name, name}] = []byte(data)
				}
			} else if ptr.Deref(volume.ConfigMap.Optional, false) {
				err = nil
			}
		case volume.Projected != nil && m.token == "":
			m.token, err = n.token(ctx, pod)
		}
		if err != nil {
			return m, fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", volume.Name, err)
		}
	}
	return m, nil
}

func (n *Node) token(ctx context.Context, pod *corev1.Pod) (string, error) {
	issued, err := n.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return issued.Status.Token, nil
}

func (m mounts) read(mounted []corev1.VolumeMount, file string) ([]byte, error) {
	for _, mount := range mounted {
		if data, ok := m.files[volumeFile{mount.Name, path.Base(file)}]; ok && path.Dir(file) == path.Clean(mount.MountPath) {
			return data, nil
		}
	}
	return nil, &fs.PathError{Op: "open", Path: file, Err: syscall.ENOENT}
}
