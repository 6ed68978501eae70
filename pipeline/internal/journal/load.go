package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// largestFile is far above the 1 MiB that the cluster's copy can have.
const largestFile = 64 << 20

// Load takes the later of the two copies, and does without one that is damaged or cannot be reached.
// A copy that a newer relapse wrote is an error, because it must not be overwritten.
func (s *Store) Load(ctx context.Context) error {
	s.Unread, s.Damaged, s.remains = nil, nil, nil
	local, err := s.loadLocal()
	if err != nil {
		return err
	}
	shared, err := s.loadShared(ctx)
	if err != nil {
		return err
	}
	s.Journal = later(local, shared)
	s.Lost = len(s.Damaged) > 0 && s.Schema == 0
	return nil
}

func (s *Store) loadLocal() (Journal, error) {
	if s.Dir == "" {
		return Journal{}, nil
	}
	path := filepath.Join(s.Dir, fileName)
	data, err := text.ReadFile(path, largestFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Journal{}, nil
	}
	if err != nil {
		s.Damaged = append(s.Damaged, fmt.Errorf("reading the journal: %w", err))
		return Journal{}, nil
	}
	return s.understand(path, data)
}

func (s *Store) loadShared(ctx context.Context) (Journal, error) {
	configMap := &corev1.ConfigMap{ObjectMeta: sharedMeta()}
	err := s.inCluster(ctx, func(ctx context.Context, c client.Client) error {
		return c.Get(ctx, client.ObjectKeyFromObject(configMap), configMap)
	})
	if err == nil {
		return s.understand("ConfigMap kube-system/"+Name, []byte(configMap.Data[fileName]))
	}
	if !apierrors.IsNotFound(err) && !errors.Is(err, access.ErrNotConfigured) {
		s.Unread = err
	}
	return Journal{}, nil
}

// understand notes a damaged copy, and returns an empty journal for it.
func (s *Store) understand(name string, data []byte) (Journal, error) {
	j, err := decode(name, data)
	if err == nil {
		return j, nil
	}
	var head struct{ Schema int }
	if json.Unmarshal(data, &head) == nil && head.Schema > Schema {
		return Journal{}, err
	}
	s.Damaged = append(s.Damaged, err)
	s.remains = append(s.remains, data)
	return Journal{}, nil
}

func decode(name string, data []byte) (j Journal, err error) {
	file, err := jsonfile.Parse(name, data, Schema)
	if err != nil {
		return j, err
	}
	if err := jsonfile.Decode(file, &j); err != nil {
		return j, err
	}
	for _, p := range j.Unfinished() {
		if !p.whole() {
			return j, file.Errorf("its open plan is not whole")
		}
	}
	return j, nil
}

// later goes by sequence, except that a machine that has healed out of touch must drop neither its own open plan nor another's.
func later(local, shared Journal) Journal {
	shared.markShared()
	if shared.Schema != 0 && local.Sequence <= shared.Sequence {
		for _, own := range slices.Backward(local.Unfinished()) {
			isOwn := func(p *Progress) bool { return p.Began.Equal(own.Began) }
			if own.Unshared && !slices.ContainsFunc(shared.Unfinished(), isOwn) && !shared.Closed.Equal(own.Began) {
				shared.Begin(own)
			}
		}
		return shared
	}
	if local.Open == nil && shared.Open != nil && !shared.Open.Began.Equal(local.Closed) {
		local.Open, local.Waiting = shared.Open, shared.Waiting
	}
	return local
}
