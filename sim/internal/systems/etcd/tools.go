package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// commandLine is the arguments of etcdctl or etcdutl, with each flag that takes a value joined to it.
type commandLine struct {
	args []string
	// operands are indexes in args.
	operands []int
}

var valueFlags = strings.Fields(`-w -d --write-out --endpoints --cacert --cert --key --user --password --auth-jwt-token --dial-timeout
	--command-timeout --keepalive-time --keepalive-timeout --max-request-bytes --max-recv-bytes --discovery-srv --discovery-srv-name
	--timeout --data-dir --wal-dir --name --initial-cluster --initial-cluster-token --initial-advertise-peer-urls --bump-revision
	--initial-memory-map-size --rev`)

func readCommandLine(args []string) *commandLine {
	line := &commandLine{}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if slices.Contains(valueFlags, arg) && i+1 < len(args) {
			i++
			arg += "=" + args[i]
		}
		if !strings.HasPrefix(arg, "-") {
			line.operands = append(line.operands, len(line.args))
		}
		line.args = append(line.args, arg)
	}
	return line
}

// is reports whether the line calls a subcommand. Both tools take any prefix of a name.
func (l *commandLine) is(words ...string) bool {
	for i, word := range words {
		if i >= len(l.operands) || !strings.HasPrefix(word, l.args[l.operands[i]]) {
			return false
		}
	}
	return true
}

func (l *commandLine) has(flag string) bool {
	return slices.ContainsFunc(l.args, func(arg string) bool { return strings.HasPrefix(arg, flag+"=") })
}

// changeFlag replaces each value of a flag.
func (l *commandLine) changeFlag(flag string, change func(string) (string, error)) error {
	for i, arg := range l.args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			changed, err := change(value)
			if err != nil {
				return err
			}
			l.args[i] = flag + "=" + changed
		}
	}
	return nil
}

// changeOperands replaces the operands that follow the subcommand.
func (l *commandLine) changeOperands(subcommandWords int, change func(string) (string, error)) (err error) {
	for _, at := range l.operands[subcommandWords:] {
		l.args[at], err = change(l.args[at])
		if err != nil {
			return err
		}
	}
	return nil
}

// Etcdctl runs the real etcdctl on the host of a member. It reaches only the members, and its files are the host's.
// On a BOSH VM it is the job's wrapper, which has every endpoint and a certificate unless it is given others.
// With alwaysLogin, a given certificate that etcd would accept is replaced by the login's, so that the records know who called.
// The API server's certificate is always replaced.
func (m *Member) Etcdctl(ctx context.Context, c *shell.Call, login format.Etcd, alwaysLogin bool) error {
	line := readCommandLine(c.Args)
	// These can run a program, or dial an address of their own.
	for _, subcommand := range []string{"lock", "watch", "make-mirror"} {
		if line.is(subcommand) {
			return c.NotModelled("etcdctl " + subcommand)
		}
	}
	discovers := func(arg string) bool { return strings.HasPrefix(arg, "-d") || strings.HasPrefix(arg, "--discovery") }
	if slices.ContainsFunc(line.args, discovers) {
		return c.NotModelled("etcdctl --discovery-srv")
	}
	tool, err := c.NewTool()
	if err != nil {
		return err
	}
	defer tool.Close()
	certFile, keyFile := tool.Input, tool.Input
	if user := m.accepts(c, line); alwaysLogin && user != "" || user == APIServerUser {
		certFile = func(string) (string, error) { return login.CertFile, nil }
		keyFile = func(string) (string, error) { return login.KeyFile, nil }
	}
	defaults := login
	if m.isPod() {
		defaults = format.Etcd{Endpoints: []string{m.ClientAddress()}}
	}
	// shown has the addresses as the caller knows them.
	shown := []string{m.ClientAddress(), fmt.Sprint("127.0.0.1:", ClientPort)}
	if !m.isPod() || line.has("--endpoints") || c.Shell.Getenv("ETCDCTL_ENDPOINTS") != "" {
		shown = nil
	}
	endpoints := func(list string) (string, error) { return m.realEndpoints(list, &shown) }
	var env []string
	for _, setting := range []struct {
		flag, fallback string
		toReal         func(string) (string, error)
	}{
		{"--endpoints", strings.Join(defaults.Endpoints, ","), endpoints},
		{"--cacert", defaults.CAFile, tool.Input}, {"--cert", defaults.CertFile, certFile}, {"--key", defaults.KeyFile, keyFile},
	} {
		variable := "ETCDCTL_" + strings.ToUpper(setting.flag[2:])
		switch given := c.Shell.Getenv(variable); {
		case line.has(setting.flag):
		case given != "":
			line.args = append(line.args, setting.flag+"="+given)
		case setting.fallback != "":
			env = append(env, variable+"="+setting.fallback)
		}
		if err := line.changeFlag(setting.flag, setting.toReal); err != nil {
			return err
		}
	}
	if line.is("snapshot", "save") {
		if !line.has("--endpoints") && !m.isPod() {
			// A snapshot comes from one member.
			env[0] = "ETCDCTL_ENDPOINTS=" + login.Endpoints[m.index]
		}
		if err := line.changeOperands(2, func(name string) (string, error) { return snapshotFile(c, tool, name) }); err != nil {
			return err
		}
	}
	// A value is shown as it is stored, and a transaction has prompts.
	if line.is("get") || line.is("txn") {
		return tool.Run(ctx, "etcdctl", line.args, env)
	}
	if line.is("member") || slices.Contains(line.args, "--cluster") {
		shown = nil
	}
	defer translateOutput(c, append(shown, m.cluster.siteAddresses()...))()
	return tool.Run(ctx, "etcdctl", line.args, env)
}

// snapshotFile is Output for a tool that makes no folder.
func snapshotFile(c *shell.Call, tool *shell.Tool, name string) (string, error) {
	if _, err := c.Shell.Files.Stat(path.Dir(c.Shell.Abs(name))); err != nil {
		return "", fmt.Errorf("could not open %s.part (open %[1]s.part: no such file or directory)", name)
	}
	return tool.Output(name)
}

// accepts names the client whose pair a command line gives. It is empty unless the pair is valid.
func (m *Member) accepts(c *shell.Call, line *commandLine) string {
	read := func(flag string) []byte {
		name := c.Shell.Getenv("ETCDCTL_" + strings.ToUpper(flag[2:]))
		for _, arg := range line.args {
			if value, ok := strings.CutPrefix(arg, flag+"="); ok {
				name = value
			}
		}
		data, _ := c.Shell.Files.ReadFile(c.Shell.Abs(name)) // Without the file there is no pair.
		return data
	}
	pair, err := tls.X509KeyPair(read("--cert"), read("--key"))
	if err != nil {
		return ""
	}
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: m.config.CA.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err != nil {
		return ""
	}
	return pair.Leaf.Subject.CommonName
}

// realAddresses also knows that loopback is the member's own host.
func (m *Member) realAddresses(text string) string {
	var pairs []string
	for _, host := range []string{"127.0.0.1", "localhost"} {
		client, peer := fmt.Sprint(host, ":", ClientPort), fmt.Sprint(host, ":", peerPort)
		// A real port may begin with the same digits.
		pairs = append(pairs, client+"\x00", m.ClientAddress(), "http://"+peer+"\x00", m.peerURL(), peer+"\x00", m.peerAddress())
	}
	items := strings.Split(m.cluster.realAddresses(text), ",")
	for i, item := range items {
		items[i] = strings.TrimSuffix(strings.NewReplacer(pairs...).Replace(item+"\x00"), "\x00")
	}
	return strings.Join(items, ",")
}

// realEndpoints adds each real address to shown, with the one that was given.
func (m *Member) realEndpoints(list string, shown *[]string) (string, error) {
	address := func(endpoint string) string {
		return strings.TrimPrefix(strings.TrimPrefix(endpoint, "https://"), "http://")
	}
	endpoints := strings.Split(list, ",")
	for i, endpoint := range endpoints {
		endpoint = strings.TrimSuffix(endpoint, "/")
		endpoints[i] = m.realAddresses(strings.Replace(endpoint, "[127.0.0.1]", "127.0.0.1", 1))
		if !m.cluster.isOwnAddress(address(endpoints[i])) {
			return "", fmt.Errorf("no etcd member listens at %s", endpoint)
		}
		*shown = append(*shown, address(endpoints[i]), address(endpoint))
	}
	return strings.Join(endpoints, ","), nil
}

// Etcdutl runs the real etcdutl on the files of a member's host.
func (m *Member) Etcdutl(ctx context.Context, c *shell.Call) error {
	line := readCommandLine(c.Args)
	if line.is("migrate") || line.has("--wal-dir") {
		return c.NotModelled("etcdutl " + strings.Join(c.Args, " "))
	}
	tool, err := c.NewTool()
	if err != nil {
		return err
	}
	defer tool.Close()
	switch {
	case line.is("snapshot", "restore"):
		m.cluster.restores.Add(1)
		err = m.prepareRestore(c, tool, line)
	case line.is("snapshot", "status"):
		err = line.changeOperands(2, tool.Input)
	case line.is("hashkv"):
		err = line.changeOperands(1, tool.Input)
	case line.is("defrag") && m.Running():
		// etcdutl would wait for the lock that the member holds, and its copy has none.
		err = errors.New("the database is in use by a running member")
	case line.is("defrag"):
		err = line.changeFlag("--data-dir", func(dir string) (string, error) {
			database := dir + "/member/snap/db"
			if _, err := tool.Input(database); err != nil {
				return "", err
			}
			staged, err := tool.Output(database)
			return strings.TrimSuffix(staged, "/member/snap/db"), err
		})
	}
	if err != nil {
		return err
	}
	defer translateOutput(c, m.cluster.siteAddresses())()
	return tool.Run(ctx, "etcdutl", line.args, nil)
}

func (m *Member) prepareRestore(c *shell.Call, tool *shell.Tool, line *commandLine) error {
	if !line.has("--data-dir") {
		line.args = append(line.args, "--data-dir=default.etcd")
	}
	// These are etcdutl's defaults.
	if !line.has("--initial-cluster") {
		line.args = append(line.args, "--initial-cluster=default=http://localhost:2380")
	}
	if !line.has("--initial-advertise-peer-urls") {
		line.args = append(line.args, "--initial-advertise-peer-urls=http://localhost:2380")
	}
	return errors.Join(
		line.changeOperands(2, tool.Input),
		line.changeFlag("--initial-advertise-peer-urls", func(urls string) (string, error) { return m.realAddresses(urls), nil }),
		line.changeFlag("--initial-cluster", func(peers string) (string, error) {
			peers = m.realAddresses(peers)
			return peers, m.cluster.checkPeers(peers)
		}),
		line.changeFlag("--data-dir", func(dir string) (string, error) {
			// The tool's copy is always empty, so its own check would pass.
			if entries, _ := c.Shell.Files.ReadDir(c.Shell.Abs(dir)); len(entries) > 0 {
				return "", fmt.Errorf("data-dir %q not empty or could not be read", dir)
			}
			return tool.Output(dir)
		}))
}
