package controlplane

import (
	"context"
	"sync"
	"sync/atomic"
	_ "unsafe" // For linkname.

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/feature"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	_ "k8s.io/apiserver/pkg/storage/storagebackend/factory" // It defines newEtcdClient.
)

// newEtcdClient is upstream's only way to etcd. It calls it once for each resource.
//
//go:linkname newEtcdClient k8s.io/apiserver/pkg/storage/storagebackend/factory.newETCD3Client
var newEtcdClient func(storagebackend.TransportConfig) (*kubernetes.Client, error)

// shareEtcdConnections gives the API server one connection to each member, where upstream makes a TLS handshake with each member
// for each resource. All resources have the same members, since a manifest cannot name others.
func shareEtcdConnections() {
	connect := newEtcdClient
	var mu sync.Mutex
	var shared *kubernetes.Client
	newEtcdClient = func(config storagebackend.TransportConfig) (*kubernetes.Client, error) {
		mu.Lock()
		defer mu.Unlock()
		if shared == nil {
			connected, err := connect(config)
			if err != nil {
				return nil, err
			}
			shared = connected
			// A borrowed client lists no endpoints, so upstream could not ask them what they support.
			feature.DefaultFeatureSupportChecker.CheckClient(shared.Ctx(), shared, storage.RequestWatchProgress)
		}
		return borrow(shared.Client), nil
	}
}

// borrow makes a client that has its own watches and leases. Closing it ends those, and leaves the owner's connections open.
func borrow(owner *clientv3.Client) *kubernetes.Client {
	client := &kubernetes.Client{Client: clientv3.NewCtxClient(context.Background())}
	client.KV, client.Maintenance = owner.KV, owner.Maintenance
	prompt := &promptLists{Interface: client, Watcher: clientv3.NewWatcher(owner)}
	client.Kubernetes, client.Watcher, client.Lease = prompt, prompt, clientv3.NewLease(owner)
	return client
}

// promptLists spares each list a wait of up to 100 ms. To answer a list, the API server reads etcd's revision and waits until its
// watch has come that far. Upstream asks for the watch's progress ten times a second at most, and this asks at once.
type promptLists struct {
	kubernetes.Interface
	clientv3.Watcher
	latest atomic.Pointer[etcdWatch]
}

// etcdWatch has the context by which etcd's client finds the watch's stream.
type etcdWatch struct {
	ctx    context.Context
	prefix string
}

func (p *promptLists) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	p.latest.Store(&etcdWatch{ctx, key})
	return p.Watcher.Watch(ctx, key, options...)
}

func (p *promptLists) Get(ctx context.Context, key string, options kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	response, err := p.Interface.Get(ctx, key, options)
	// The revision is read by getting the resource's own prefix, where no object is.
	if watch := p.latest.Load(); err == nil && watch != nil && watch.prefix == key+"/" {
		go p.RequestProgress(watch.ctx) //nolint:errcheck // Upstream's own request follows.
	}
	return response, err
}
