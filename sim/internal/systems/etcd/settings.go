package etcd

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
)

// The host's persistent disk, and the data directory on it.
const (
	diskPath       = "/var/vcap/store"
	defaultDataDir = diskPath + "/etcd"
)

// settings are the variables of etcd.env that the member honours.
type settings struct {
	name, dataDir, initialCluster, clusterState string
	clientCertAuth, forceNewCluster             bool
	quota                                       int64
}

func (c *Cluster) initialCluster() string {
	var peers []string
	for _, peer := range c.Members {
		peers = append(peers, peer.Name+"="+peer.peerURL())
	}
	return strings.Join(peers, ",")
}

func (m *Member) defaultSettings() string {
	lines := []string{
		"ETCD_NAME=" + m.Name,
		"ETCD_CLIENT_CERT_AUTH=true",
		"ETCD_DATA_DIR=" + defaultDataDir,
		"ETCD_INITIAL_ADVERTISE_PEER_URLS=" + m.peerURL(),
		"ETCD_INITIAL_CLUSTER=" + m.cluster.initialCluster(),
	}
	return strings.Join(lines, "\n") + "\n"
}

// readSettings takes the last value of each variable, as a shell would.
func (m *Member) readSettings(dir string) (settings, error) {
	s := settings{name: m.Name, dataDir: defaultDataDir, quota: m.config.Quota}
	data, err := os.ReadFile(filepath.Join(dir, SettingsFile))
	if err != nil {
		return s, err
	}
	for line := range strings.Lines(string(data)) {
		variable, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		value = strings.Trim(value, `"'`)
		switch variable {
		case "ETCD_NAME":
			s.name = value
		case "ETCD_DATA_DIR":
			s.dataDir = path.Clean(value)
		case "ETCD_INITIAL_CLUSTER":
			s.initialCluster = m.cluster.realAddresses(value)
		case "ETCD_INITIAL_CLUSTER_STATE":
			s.clusterState = value
		case "ETCD_CLIENT_CERT_AUTH":
			s.clientCertAuth = value == "true"
		case "ETCD_FORCE_NEW_CLUSTER":
			s.forceNewCluster = value == "true"
		case "ETCD_QUOTA_BACKEND_BYTES":
			s.quota, err = strconv.ParseInt(value, 10, 64)
			if err != nil {
				return s, fmt.Errorf("invalid value %q for %s", value, variable)
			}
		case "ETCD_INITIAL_ADVERTISE_PEER_URLS":
			if m.cluster.realAddresses(value) != m.peerURL() {
				m.config.Record.NotModelled("another peer address for an etcd member is not modelled")
			}
		default:
			if strings.HasPrefix(variable, "ETCD_") {
				m.config.Record.NotModelled("etcd's setting " + variable + " is not modelled")
			}
		}
	}
	return s, m.cluster.checkPeers(s.initialCluster)
}

// stockDataDir is where defaultDataDir really is.
func (m *Member) stockDataDir() string { return filepath.Join(m.Disk(), path.Base(defaultDataDir)) }

// realDataDir is where a data directory of the host really is.
func (m *Member) realDataDir(dataDir string) (string, error) {
	onDisk, ok := strings.CutPrefix(dataDir, diskPath+"/")
	if !ok {
		return "", m.cluster.refuse("an etcd data directory outside " + diskPath + " is not modelled")
	}
	return filepath.Join(m.Disk(), onDisk), nil
}

func (m *Member) embedConfig() (*embed.Config, error) {
	// Like a bind mount, the resolved path outlives the link.
	dir, err := filepath.EvalSymlinks(m.ConfigDir())
	if err != nil {
		return nil, err
	}
	s, err := m.readSettings(dir)
	if err != nil {
		return nil, err
	}
	c := embed.NewConfig()
	c.Dir, err = m.realDataDir(s.dataDir)
	if err != nil {
		return nil, err
	}
	if err := m.cluster.checkStoredPeers(c.Dir); err != nil {
		return nil, err
	}
	c.Name, c.ForceNewCluster, c.QuotaBackendBytes = s.name, s.forceNewCluster, s.quota
	c.InitialCluster = cmp.Or(s.initialCluster, s.name+"="+m.peerURL())
	c.ClusterState = cmp.Or(s.clusterState, embed.ClusterStateFlagNew)
	if err := m.chooseJoining(c, s.clusterState != ""); err != nil {
		return nil, err
	}
	c.ListenClientUrls = []url.URL{{Scheme: "https", Host: m.ClientAddress()}}
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.ListenPeerUrls = []url.URL{{Scheme: "https", Host: m.peerAddress()}}
	c.AdvertisePeerUrls = c.ListenPeerUrls
	c.ClientTLSInfo = transport.TLSInfo{CertFile: filepath.Join(dir, pairBase+".crt"), KeyFile: filepath.Join(dir, pairBase+".key")}
	if s.clientCertAuth {
		c.ClientTLSInfo.ClientCertAuth, c.ClientTLSInfo.TrustedCAFile = true, filepath.Join(dir, CAFile)
	}
	c.PeerTLSInfo = transport.TLSInfo{
		CertFile: filepath.Join(m.dir, "peer.crt"), KeyFile: filepath.Join(m.dir, "peer.key"),
		TrustedCAFile: filepath.Join(m.dir, CAFile), ClientCertAuth: true,
	}
	c.TickMs, c.ElectionMs = uint(heartbeat.Milliseconds()), uint(Election.Milliseconds())
	c.UnsafeNoFsync, c.EnableGRPCGateway = true, false
	c.GRPCAdditionalServerOptions = m.interceptors(m.stopping)
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(m.logger(m.logLevel))
	return c, nil
}
