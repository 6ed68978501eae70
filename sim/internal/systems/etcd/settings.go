package etcd

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
)

// command is one start of etcd.
type command struct {
	args, env []string
	// file and dataDir give the real paths of what the settings name.
	file    func(name string) string
	dataDir func(name string) (string, error)
}

// knownFlags are those of the real etcd.
var knownFlags = sync.OnceValue(func() *flag.FlagSet {
	flags := flag.NewFlagSet("etcd", flag.ContinueOnError)
	embed.NewConfig().AddFlags(flags)
	for _, name := range []string{"config-file", "discovery-fallback", "v2-deprecation"} {
		flags.String(name, "", "")
	}
	return flags
})

// flags has every flag of etcd. Those that the member honours go into c, and the others are reported.
func (m *Member) flags(c *embed.Config) *flag.FlagSet {
	flags := flag.NewFlagSet("etcd", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for name, value := range map[string]*string{
		"name": &c.Name, "data-dir": &c.Dir, "initial-cluster": &c.InitialCluster, "initial-cluster-state": &c.ClusterState,
		"initial-cluster-token": &c.InitialClusterToken,
		"auto-compaction-mode":  &c.AutoCompactionMode, "auto-compaction-retention": &c.AutoCompactionRetention,
	} {
		flags.StringVar(value, name, *value, "")
	}
	for prefix, info := range map[string]*transport.TLSInfo{"": &c.ClientTLSInfo, "peer-": &c.PeerTLSInfo} {
		flags.StringVar(&info.CertFile, prefix+"cert-file", "", "")
		flags.StringVar(&info.KeyFile, prefix+"key-file", "", "")
		flags.StringVar(&info.TrustedCAFile, prefix+"trusted-ca-file", "", "")
		flags.BoolVar(&info.ClientCertAuth, prefix+"client-cert-auth", false, "")
	}
	for name, value := range map[string]*uint{
		"heartbeat-interval": &c.TickMs, "election-timeout": &c.ElectionMs, "max-request-bytes": &c.MaxRequestBytes, "max-txn-ops": &c.MaxTxnOps,
	} {
		flags.UintVar(value, name, *value, "")
	}
	flags.BoolVar(&c.ForceNewCluster, "force-new-cluster", false, "")
	flags.BoolVar(&c.StrictReconfigCheck, "strict-reconfig-check", c.StrictReconfigCheck, "")
	flags.Int64Var(&c.QuotaBackendBytes, "quota-backend-bytes", 0, "")
	flags.Uint64Var(&c.SnapshotCount, "snapshot-count", c.SnapshotCount, "")
	flags.Func("feature-gates", "", c.ServerFeatureGate.(interface{ Set(string) error }).Set)
	stock := m.Flags()
	knownFlags().VisitAll(func(known *flag.Flag) {
		report := func(value string) error {
			// The member's addresses are fixed, and so is what it shares with the others in this process.
			isOwnPeer := known.Name == "initial-advertise-peer-urls" && m.cluster.realAddresses(value) == m.peerURL()
			if !isOwnPeer && !slices.Contains(stock, "--"+known.Name+"="+value) {
				m.config.Record.NotModelled(fmt.Sprintf("etcd's setting --%s=%s is not modelled, and was ignored", known.Name, value))
			}
			return nil
		}
		switch kind, _ := known.Value.(interface{ IsBoolFlag() bool }); {
		case flags.Lookup(known.Name) != nil:
		case kind != nil && kind.IsBoolFlag():
			flags.BoolFunc(known.Name, "", report)
		default:
			flags.Func(known.Name, "", report)
		}
	})
	return flags
}

// parse takes the last value of each variable, as a shell would. As in etcd, a setting cannot be both a variable and a flag.
func (m *Member) parse(run command, c *embed.Config) error {
	flags := m.flags(c)
	if err := flags.Parse(run.args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is not a valid flag", flags.Arg(0))
	}
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for _, pair := range run.env {
		variable, value, _ := strings.Cut(pair, "=")
		setting, isEtcds := strings.CutPrefix(variable, "ETCD_")
		name := strings.ToLower(strings.ReplaceAll(setting, "_", "-"))
		switch {
		case !isEtcds:
		case flags.Lookup(name) == nil:
			m.logger(m.logLevel).Warn("unrecognized environment variable " + variable)
		case given[name]:
			return fmt.Errorf("conflicting environment variable is shadowed by corresponding command-line flag: %s", variable)
		default:
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("invalid value %q for %s", value, variable)
			}
		}
	}
	return nil
}

func (m *Member) embedConfig() (*embed.Config, error) {
	run, err := m.command()
	if err != nil {
		return nil, err
	}
	c := embed.NewConfig()
	c.InitialCluster, c.ClusterState = "", ""
	c.TickMs, c.ElectionMs = uint(heartbeat.Milliseconds()), uint(Election.Milliseconds())
	if err := m.parse(run, c); err != nil {
		return nil, err
	}
	// A job's start script names the authority only if it is to ask for certificates.
	if !m.isPod() && !c.ClientTLSInfo.ClientCertAuth {
		c.ClientTLSInfo.TrustedCAFile = ""
	}
	for _, info := range []*transport.TLSInfo{&c.ClientTLSInfo, &c.PeerTLSInfo} {
		for _, name := range []*string{&info.CertFile, &info.KeyFile, &info.TrustedCAFile} {
			if *name != "" {
				*name = run.file(*name)
			}
		}
	}
	c.Dir, err = run.dataDir(path.Clean(cmp.Or(c.Dir, c.Name+".etcd")))
	if err != nil {
		return nil, err
	}
	c.InitialCluster = cmp.Or(m.cluster.realAddresses(c.InitialCluster), c.Name+"="+m.peerURL())
	if err := m.cluster.checkPeers(c.InitialCluster); err != nil {
		return nil, err
	}
	if err := m.cluster.checkStoredPeers(c.Dir); err != nil {
		return nil, err
	}
	stated := c.ClusterState != ""
	c.ClusterState = cmp.Or(c.ClusterState, embed.ClusterStateFlagNew)
	if err := m.chooseJoining(c, stated || m.isPod()); err != nil {
		return nil, err
	}
	c.ListenClientUrls = []url.URL{{Scheme: "https", Host: m.ClientAddress()}}
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.ListenPeerUrls = []url.URL{{Scheme: "https", Host: m.peerAddress()}}
	c.AdvertisePeerUrls = c.ListenPeerUrls
	c.UnsafeNoFsync, c.EnableGRPCGateway = true, false
	c.GRPCAdditionalServerOptions = m.interceptors(m.stopping)
	return c, nil
}
