package metrics

import (
	"fmt"
	"net/http"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// etcdJob scrapes each member's client port over a new connection, so a member that fails its handshakes is down.
func etcdJob(store format.Etcd, names []string) (job, error) {
	config, err := etcdclient.TLS(store)
	if err != nil {
		return job{}, fmt.Errorf("load the certificate for scraping etcd: %w", err)
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true, DisableCompression: true}}
	var members []instance
	for i, endpoint := range store.Endpoints {
		members = append(members, instance{name: names[i], scrape: get(client, endpoint+"/metrics")})
	}
	return job{name: "etcd", instances: fixed(members...)}, nil
}
