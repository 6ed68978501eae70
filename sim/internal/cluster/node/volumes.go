package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// VolumeRefresh is how old a mounted ConfigMap or Secret can be when it is read. A kubelet takes up to a minute.
const VolumeRefresh = time.Second

// volume is one of a pod's volumes, once it is mounted.
type volume struct {
	// A volume has either files, or filesFor if it outlives the pod and so keeps account of its writers.
	files    shell.FS
	filesFor func(wire.Writer) shell.FS
	// projection is set if the files come from the API.
	projection *projection
	// emptyDir is set if the files count as the pod's use of the node's disk, until remove is called.
	emptyDir *shell.Memory
	remove   func()
	// attachment is set if the node has to hold the volume.
	attachment corev1.UniqueVolumeName
}

// mount sets up each volume that a container uses and that is not yet set up.
func (p *pod) mount(ctx context.Context) error {
	pod := p.latest.Load()
	for _, declared := range pod.Spec.Volumes {
		if p.volumes[declared.Name] == nil && p.uses(declared.Name) {
			v, err := p.setUp(ctx, declared)
			if err != nil {
				return fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", declared.Name, err)
			}
			p.volumes[declared.Name] = v
		}
	}
	return p.checkAttached()
}

func (p *pod) uses(name string) bool {
	return slices.ContainsFunc(p.allContainers(), func(c *container) bool {
		return slices.ContainsFunc(c.spec().VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == name })
	})
}

func (p *pod) setUp(ctx context.Context, v corev1.Volume) (*volume, error) {
	var sources []corev1.VolumeProjection
	switch {
	case v.PersistentVolumeClaim != nil:
		return p.setUpClaim(ctx, v.PersistentVolumeClaim.ClaimName, v.PersistentVolumeClaim.ReadOnly)
	case v.Ephemeral != nil:
		return p.setUpClaim(ctx, p.latest.Load().Name+"-"+v.Name, false)
	case v.HostPath != nil:
		return p.setUpHostPath(v.HostPath)
	case v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault:
		home := "/var/lib/kubelet/pods/" + string(p.latest.Load().UID)
		files, remove := p.node.scratchFolder(home, "volumes/kubernetes.io~empty-dir/"+v.Name)
		return &volume{files: files, emptyDir: files, remove: remove}, nil
	case v.Projected != nil:
		sources = v.Projected.Sources
	case v.Secret != nil:
		name := corev1.LocalObjectReference{Name: v.Secret.SecretName}
		secret := corev1.SecretProjection{LocalObjectReference: name, Items: v.Secret.Items, Optional: v.Secret.Optional}
		sources = []corev1.VolumeProjection{{Secret: &secret}}
	case v.ConfigMap != nil:
		config := corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional,
		}
		sources = []corev1.VolumeProjection{{ConfigMap: &config}}
	case v.DownwardAPI != nil:
		sources = []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}
	default:
		return &volume{files: shell.NewMemory()}, nil
	}
	projected := &projection{pod: p, sources: sources, tokens: map[string]token{}}
	isToken := func(source corev1.VolumeProjection) bool { return source.ServiceAccountToken != nil }
	// A stand-in's token is issued only if somebody reads it.
	lazy := p.isBeingLaid() || p.isCaptured() && slices.ContainsFunc(sources, isToken)
	if !lazy {
		if _, err := projected.refresh(ctx, 0); err != nil {
			return nil, err
		}
	}
	return &volume{files: shell.ReadOnly(projected.current), projection: projected}, nil
}

// refreshVolumes reads the API again, and reports whether any file has changed.
func (p *pod) refreshVolumes(ctx context.Context) (changed bool) {
	for _, v := range p.volumes {
		if v.projection != nil {
			differs, _ := v.projection.refresh(ctx, 0) // After a failure the old files stay, as on a real node.
			changed = changed || differs
		}
	}
	return changed
}

// files puts a container's volumes in place.
func (p *pod) files(root *shell.Memory, spec *corev1.Container, env []string, resolver network.Resolver) containerFiles {
	hosts := "127.0.0.1\tlocalhost\n"
	for _, name := range slices.Sorted(maps.Keys(resolver.Hosts)) {
		hosts += resolver.Hosts[name].String() + "\t" + name + "\n"
	}
	root.Mount("/etc/hosts", shell.Text(hosts))
	root.Mount("/etc/hostname", shell.Text(p.hostname()+"\n"))
	root.Mount("/etc/resolv.conf", shell.Text(resolver.Text()))
	_ = root.Mkdir(cmp.Or(spec.WorkingDir, "/")) // A file in the way shows when the folder is used.
	pod := p.latest.Load()
	own := wire.Writer{Namespace: pod.Namespace, Pod: pod.Name, Container: spec.Name, Program: fixture.Program(*spec)}
	lasting := map[string]func(wire.Writer) shell.FS{}
	for _, mount := range spec.VolumeMounts {
		v := p.volumes[mount.Name]
		if v == nil {
			continue
		}
		files, subPath := v.files, cmp.Or(mount.SubPath, expandAll([]string{mount.SubPathExpr}, env)[0])
		if v.filesFor != nil {
			files = v.filesFor(own)
			lasting[mount.MountPath] = func(writer wire.Writer) shell.FS { return shell.View(v.filesFor(writer), subPath, mount.ReadOnly) }
		}
		switch {
		case subPath != "" && v.projection != nil:
			// A file that is mounted with subPath never sees an update.
			frozen := v.projection.current()
			files = shell.ReadOnly(func() map[string][]byte { return frozen })
		case subPath != "":
			_ = files.Mkdir(path.Join("/", subPath)) // It may be a file already.
		}
		root.Attach(mount.MountPath, shell.View(files, subPath, mount.ReadOnly))
	}
	return containerFiles{root, own, lasting}
}

// containerFiles is a container's root, in which its own process is the writer.
type containerFiles struct {
	*shell.Memory
	own wire.Writer
	// lasting has the volumes that keep account of their writers, by their mount paths.
	lasting map[string]func(wire.Writer) shell.FS
}

// forExec is the same root, in which a command of kubectl exec is the writer.
func (c containerFiles) forExec(argv []string, byOperator bool) shell.FS {
	writer := c.own
	writer.Act, writer.Exec, writer.Operator = disk.NextAct(), text.Command(argv...), byOperator
	root := c.Unshare()
	for at, filesFor := range c.lasting {
		root.Attach(at, filesFor(writer))
	}
	return root
}

// projection is the files of a ConfigMap, Secret, downward API or projected volume.
// It asks the API server only when a file is read, so that a pod that reads nothing costs nothing.
type projection struct {
	pod     *pod
	sources []corev1.VolumeProjection

	mu      sync.Mutex
	files   map[string][]byte
	fetched time.Time
	tokens  map[string]token
}

type token struct {
	value string
	renew time.Time
}

func (v *projection) current() map[string][]byte {
	ctx, cancel := context.WithTimeout(v.pod.node.ctx, 2*time.Second)
	defer cancel()
	_, _ = v.refresh(ctx, VolumeRefresh) // After a failure the old files stay, as on a real node.
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.files
}

func (v *projection) refresh(ctx context.Context, maxAge time.Duration) (changed bool, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.fetched) < maxAge {
		return false, nil
	}
	defer func() { v.fetched = time.Now() }()
	files := map[string][]byte{}
	for _, from := range v.sources {
		switch {
		case from.Secret != nil:
			err = v.addKeys(ctx, files, source{"Secret", from.Secret.Name, from.Secret.Optional}, from.Secret.Items)
		case from.ConfigMap != nil:
			err = v.addKeys(ctx, files, source{"ConfigMap", from.ConfigMap.Name, from.ConfigMap.Optional}, from.ConfigMap.Items)
		case from.DownwardAPI != nil:
			err = v.addFields(files, from.DownwardAPI.Items)
		case from.ServiceAccountToken != nil:
			err = v.addToken(ctx, files, from.ServiceAccountToken)
		}
		if err != nil {
			return false, err
		}
	}
	changed = !maps.EqualFunc(files, v.files, bytes.Equal)
	v.files = files
	return changed, nil
}

func (v *projection) addKeys(ctx context.Context, files map[string][]byte, s source, items []corev1.KeyToPath) error {
	data, err := v.pod.fetch(ctx, s)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		maps.Copy(files, data)
	}
	for _, item := range items {
		content, found := data[item.Key]
		switch {
		case found:
			files[item.Path] = content
		case ptr.Deref(s.optional, false):
		case s.kind == "Secret":
			return errors.New("references non-existent secret key: " + item.Key)
		default:
			return errors.New("configmap references non-existent config key: " + item.Key)
		}
	}
	return nil
}

func (v *projection) addFields(files map[string][]byte, items []corev1.DownwardAPIVolumeFile) error {
	for _, item := range items {
		var value string
		var err error
		if item.FieldRef != nil {
			value, err = v.pod.field(item.FieldRef.FieldPath)
		} else {
			value, err = v.pod.resourceField(item.ResourceFieldRef, nil)
		}
		if err != nil {
			return err
		}
		files[item.Path] = []byte(value)
	}
	return nil
}

// addToken binds the token to the pod, as a kubelet does. The audit log then names the pod behind each request.
func (v *projection) addToken(ctx context.Context, files map[string][]byte, wanted *corev1.ServiceAccountTokenProjection) error {
	if time.Now().After(v.tokens[wanted.Path].renew) {
		pod := v.pod.latest.Load()
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: wanted.ExpirationSeconds,
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		}}
		if wanted.Audience != "" {
			request.Spec.Audiences = []string{wanted.Audience}
		}
		accounts := v.pod.node.Client.CoreV1().ServiceAccounts(pod.Namespace)
		issued, err := accounts.CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("failed to fetch token: %w", err)
		}
		lifetime := time.Until(issued.Status.ExpirationTimestamp.Time)
		v.tokens[wanted.Path] = token{issued.Status.Token, time.Now().Add(lifetime * 4 / 5)}
	}
	files[wanted.Path] = []byte(v.tokens[wanted.Path].value)
	return nil
}
