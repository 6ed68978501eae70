package operators

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// mirrorTo is the annotation that names the namespace into which a Secret is copied.
const mirrorTo = "mirror.example.com/to"

// mirror copies the few Secrets that ask for it. Like an operator with a default informer, it holds all the others too.
type mirror struct {
	// scale is how many Secrets of a production cluster each one here stands for.
	scale  int64
	hold   func(bytes int64)
	synced atomic.Bool
}

func mirrorSecrets(ctx context.Context, p *program.Process) error {
	m := &mirror{hold: p.HoldMemory}
	flags := p.Flags("secret-mirror")
	flags.Int64Var(&m.scale, "scale", 1, "how many times each Secret counts towards the cache's memory")
	if err := flags.Parse(p.Args); err != nil {
		return fmt.Errorf("read the arguments: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- p.Serve(ctx, 8080, &http.Server{Handler: http.HandlerFunc(m.ready)}, 0)
	}()
	err := keepReconciling(ctx, p, "secret", m.reconcile, &corev1.Secret{})
	stop()
	return errors.Join(err, <-served)
}

func (m *mirror) ready(w http.ResponseWriter, _ *http.Request) {
	if !m.synced.Load() {
		http.Error(w, "the cache has not synced", http.StatusServiceUnavailable)
	}
}

func (m *mirror) reconcile(ctx context.Context, c client.Client) error {
	var secrets corev1.SecretList
	if err := c.List(ctx, &secrets); err != nil {
		return fmt.Errorf("list the Secrets: %w", err)
	}
	m.hold(m.scale * int64(secrets.Size()))
	m.synced.Store(true)
	var errs []error
	for _, source := range secrets.Items {
		namespace := source.Annotations[mirrorTo]
		if namespace == "" {
			continue
		}
		copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: source.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, c, copied, func() error {
			copied.Data = source.Data
			return nil
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("copy Secret %s to %s: %w", source.Name, namespace, err))
		}
	}
	return errors.Join(errs...)
}
