package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

const (
	leaseDuration = 30 * time.Second
	// lockWait outlasts the lease of a healer that was killed on another machine.
	lockWait = leaseDuration + 15*time.Second
)

var errLockLost = errors.New("the lock could not be renewed, so another heal may take it")

// Lock waits a while for any other healer. The context that it returns ends if the lock is lost.
func (s *Store) Lock(ctx context.Context) (held context.Context, unlock func(), err error) {
	if s.Dir == "" {
		return nil, nil, errors.New("there is no folder for the journal: set HOME or XDG_STATE_HOME, or stateDir in the target")
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	file, err := s.lockFolder(waiting)
	if err != nil {
		return nil, nil, err
	}
	held, lost := context.WithCancelCause(ctx)
	release, err := s.lease(waiting, func() { lost(errLockLost) })
	unlock = func() {
		release()
		lost(nil)
		file.Close()
	}
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return held, unlock, nil
}

// lockFolder returns a file that holds the lock until it is closed.
func (s *Store) lockFolder(waiting context.Context) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(s.Dir, "lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the journal's lock: %w", err)
	}
	try := func(context.Context) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }
	err = try(waiting)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		s.Warn("another heal is running on this machine; waiting for it")
		if err = poll.Until(waiting, try); err != nil {
			err = errors.New("another heal is still running on this machine")
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// identity is the same for each heal of this folder. Since it holds the folder's lock, a lease in that name is a dead healer's.
func (s *Store) identity() (string, error) {
	path := filepath.Join(s.Dir, "identity")
	known, err := os.ReadFile(path)
	if err == nil && len(known) > 0 {
		return string(known), nil
	}
	host, _ := os.Hostname()
	identity := fmt.Sprintf("%s@%s/%s", cmp.Or(os.Getenv("USER"), "relapse"), host, rand.Text()[:8])
	return identity, os.WriteFile(path, []byte(identity), 0o600)
}

func (s *Store) lease(waiting context.Context, lost func()) (release func(), err error) {
	release = func() {}
	identity, err := s.identity()
	if err != nil {
		return release, err
	}
	var current coordinationv1.Lease
	unusable := s.inCluster(waiting, func(ctx context.Context, c client.Client) error {
		// These are real writes, since a dry run succeeds where etcd is full.
		if err := c.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: Name}, &current); err != nil {
			return client.IgnoreAlreadyExists(c.Create(ctx, &coordinationv1.Lease{ObjectMeta: sharedMeta()}))
		}
		asked := current.DeepCopy()
		metav1.SetMetaDataAnnotation(&asked.ObjectMeta, "relapse/asked-at", time.Now().Format(time.RFC3339Nano))
		return client.IgnoreNotFound(c.Patch(ctx, asked, client.MergeFrom(&current)))
	})
	leases, err := s.systems.Leases()
	unusable = cmp.Or(unusable, err)
	holder := ptr.Deref(current.Spec.HolderIdentity, "")
	taken := holder != "" && holder != identity
	switch {
	case unusable != nil && taken && time.Since(ptr.Deref(current.Spec.RenewTime, metav1.MicroTime{}).Time) < leaseDuration:
		return release, fmt.Errorf("another heal is running: %s", holder)
	case unusable != nil:
		s.Warn("the cluster cannot hold the lock, so make sure that nobody heals from another machine: " + unusable.Error())
		return release, nil
	case taken:
		s.Warn("another heal has the lock; waiting for " + holder)
	}
	acquired, ended := make(chan struct{}), make(chan struct{})
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  sharedMeta(),
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: leaseDuration, RenewDeadline: 20 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { close(acquired) }, OnStoppedLeading: lost},
	})
	if err != nil {
		return release, err
	}
	// It outlives an interrupt, since undoing needs the lock too.
	electing, stop := context.WithCancel(context.WithoutCancel(waiting))
	go func() { elector.Run(electing); close(ended) }()
	release = func() { stop(); <-ended }
	select {
	case <-acquired:
		s.shared = true
		return release, nil
	case <-waiting.Done():
		return release, fmt.Errorf("another heal is still running: %s", cmp.Or(elector.GetLeader(), holder))
	}
}
