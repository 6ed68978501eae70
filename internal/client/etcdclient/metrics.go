package etcdclient

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// scrape gives a member's metrics to find.
func scrape[T any](ctx context.Context, config *tls.Config, endpoint string, find func(io.Reader) (T, error)) (none T, _ error) {
	const longest, mostRead = 3 * time.Second, 16 << 20
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	scheme := "http://"
	if usesTLS(config, endpoint) {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+Address(endpoint)+"/metrics", nil)
	if err != nil {
		return none, err
	}
	// A bare transport takes no proxy and follows no redirect, so the client certificate goes only to the member.
	direct := &http.Transport{TLSClientConfig: config.Clone(), DisableKeepAlives: true}
	response, err := direct.RoundTrip(request)
	if err != nil {
		return none, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return none, fmt.Errorf("the answer has status %d", response.StatusCode)
	}
	return find(io.LimitReader(response.Body, mostRead))
}

// SlowSync is the edge of a bucket of etcd's histogram. A sync that takes longer makes a leader miss a heartbeat.
const SlowSync = 128 * time.Millisecond

// Syncs are those of a member's write-ahead log since it started.
type Syncs struct {
	// Slow counts those of All that took longer than SlowSync.
	All, Slow float64
}

// ReadSyncs reads them from the member's metrics.
func ReadSyncs(ctx context.Context, config *tls.Config, endpoint string) (Syncs, error) {
	return scrape(ctx, config, endpoint, findSyncs)
}

func findSyncs(metrics io.Reader) (Syncs, error) {
	const histogram = "etcd_disk_wal_fsync_duration_seconds"
	quick, all := fmt.Sprintf(`%s_bucket{le="%v"}`, histogram, SlowSync.Seconds()), histogram+"_count"
	found, lines := map[string]float64{}, bufio.NewScanner(metrics)
	for lines.Scan() {
		series, value, _ := strings.Cut(lines.Text(), " ")
		if number, err := strconv.ParseFloat(value, 64); err == nil && (series == quick || series == all) {
			found[series] = number
		}
	}
	if lines.Err() != nil {
		return Syncs{}, lines.Err()
	}
	if len(found) < 2 {
		return Syncs{}, fmt.Errorf("the answer has no %s", histogram)
	}
	return Syncs{All: found[all], Slow: found[all] - found[quick]}, nil
}
