package controlplane

import (
	"context"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

// fakeEtcd notes the context of each request for progress.
type fakeEtcd struct {
	kubernetes.Interface
	clientv3.Watcher
	asked []context.Context
}

func (*fakeEtcd) Get(context.Context, string, kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	return kubernetes.GetResponse{}, nil
}

func (*fakeEtcd) Watch(context.Context, string, ...clientv3.OpOption) clientv3.WatchChan { return nil }

func (f *fakeEtcd) RequestProgress(ctx context.Context) error {
	f.asked = append(f.asked, ctx)
	return nil
}

func TestOnlyReadingTheRevisionAsksForTheWatchsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, etcd := NewWithT(t), &fakeEtcd{}
		prompt := &promptLists{Interface: etcd, Watcher: etcd}
		asksAfter := func(key string) []context.Context {
			g.Expect(prompt.Get(t.Context(), key, kubernetes.GetOptions{})).Error().NotTo(HaveOccurred())
			synctest.Wait()
			return etcd.asked
		}
		g.Expect(asksAfter("/registry/pods")).To(BeEmpty(), "nothing watches yet")
		watching := clientv3.WithRequireLeader(t.Context())
		prompt.Watch(watching, "/registry/pods/")
		g.Expect(asksAfter("/registry/pods/shop/web")).To(BeEmpty())
		g.Expect(asksAfter("/registry/pods")).To(ConsistOf(BeIdenticalTo(watching)))
	})
}
