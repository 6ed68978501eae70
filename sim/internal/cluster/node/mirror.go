package node

import (
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// A mirror pod only shows a static pod in the API. Nothing that is done to it reaches a container.

func (s *staticPods) running() map[types.NamespacedName]*pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.pods)
}

// noteMirror keeps the latest that is known of a mirror pod. It may be called on a node that has no static pods.
func (s *staticPods) noteMirror(mirror *corev1.Pod, deleted bool) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := keyOf(mirror)
	if !deleted {
		s.mirrors[key] = mirror
	} else if known := s.mirrors[key]; known != nil && known.UID == mirror.UID {
		delete(s.mirrors, key)
	}
	signal(s.due)
}

func (s *staticPods) keepMirrors() {
	const patience = 5 * time.Second
	n := s.node
	for delay := retryDelay; ; {
		var again <-chan time.Time
		if n.Connected() {
			ctx, cancel := context.WithTimeout(n.ctx, patience)
			err := s.syncMirrors(ctx)
			cancel()
			if err == nil {
				delay = retryDelay
			} else {
				again, delay = time.After(delay), min(2*delay, LongestBackOff/2)
			}
		}
		select {
		case <-n.ctx.Done():
			return
		case <-s.due:
		case <-again:
		}
	}
}

func (s *staticPods) syncMirrors(ctx context.Context) error {
	s.mu.Lock()
	pods, mirrors := maps.Clone(s.pods), maps.Clone(s.mirrors)
	s.mu.Unlock()
	var group errgroup.Group
	for key, p := range pods {
		group.Go(func() error { return s.syncMirror(ctx, p, mirrors[key]) })
	}
	for key, mirror := range mirrors {
		if pods[key] == nil {
			group.Go(func() error { return s.deleteMirror(ctx, mirror) })
		}
	}
	return group.Wait()
}

func (s *staticPods) syncMirror(ctx context.Context, p *pod, mirror *corev1.Pod) (err error) {
	declared := p.static.declared
	if mirror != nil && (mirror.DeletionTimestamp != nil || mirror.Annotations[corev1.MirrorPodAnnotationKey] != string(declared.UID)) {
		if err := s.deleteMirror(ctx, mirror); err != nil {
			return err
		}
		mirror = nil
	}
	if mirror == nil {
		mirror, err = s.createMirror(ctx, declared)
		if err != nil {
			s.node.log.Error("Failed creating a mirror pod", "err", err, "pod", keyOf(declared))
			return fmt.Errorf("create the mirror pod %s: %w", declared.Name, err)
		}
	}
	updated := mirror.DeepCopy()
	p.describe(updated, false)
	if equality.Semantic.DeepEqual(updated.Status, mirror.Status) {
		return nil
	}
	// The kubelet owns the status, and its cache may be from before a restart of the API server.
	updated.ResourceVersion = ""
	updated, err = s.node.Client.CoreV1().Pods(mirror.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		s.noteMirror(mirror, true)
	}
	if err != nil {
		return fmt.Errorf("update the status of the mirror pod %s: %w", declared.Name, err)
	}
	s.noteMirror(updated, false)
	return nil
}

func (s *staticPods) createMirror(ctx context.Context, declared *corev1.Pod) (*corev1.Pod, error) {
	owner, err := s.node.nodes.Get(s.node.name)
	if err != nil {
		return nil, err
	}
	mirror := declared.DeepCopy()
	mirror.UID, mirror.Annotations[corev1.MirrorPodAnnotationKey] = "", string(declared.UID)
	mirror.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: owner.Name, UID: owner.UID, Controller: new(true)}}
	pods := s.node.Client.CoreV1().Pods(mirror.Namespace)
	created, err := pods.Create(ctx, mirror, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		created, err = pods.Get(ctx, mirror.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, err
	}
	s.noteMirror(created, false)
	return created, nil
}

func (s *staticPods) deleteMirror(ctx context.Context, mirror *corev1.Pod) error {
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(mirror.UID))}
	err := s.node.Client.CoreV1().Pods(mirror.Namespace).Delete(ctx, mirror.Name, atOnce)
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete the mirror pod %s: %w", mirror.Name, err)
	}
	s.noteMirror(mirror, true)
	// kubectl waits for ever if a successor takes the name between its look at the old pod and its watch.
	if mirror.DeletionTimestamp != nil {
		poll.Pause(ctx, relistPeriod)
	}
	return nil
}
