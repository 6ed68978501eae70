package controlplane

import (
	"context"
	"sync"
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
	client.Watcher, client.Lease = clientv3.NewWatcher(owner), clientv3.NewLease(owner)
	client.Kubernetes = client
	return client
}
