package etcd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// This file has a member as a BOSH job.

// JobConfig is the job's configuration directory on its host.
const JobConfig = "/var/vcap/jobs/etcd/config"

// The files of that directory.
const (
	CAFile       = "etcd-ca.crt"
	pairBase     = "etcd"
	SettingsFile = "etcd.env"
)

// ConfigDir is a link to the present generation of the configuration.
func (m *Member) ConfigDir() string { return filepath.Join(m.dir, "current") }

// installJob keeps the peer pair outside the generations: a restarted follower must still reach a sick leader.
func (m *Member) installJob() error {
	return errors.Join(
		m.issue().Write(m.onHost(JobConfig+"/peer")),
		os.WriteFile(m.onHost(JobConfig+"/"+CAFile), m.config.CA.Cert, 0o600),
		m.ReplaceConfig(false))
}

// Reinstall writes the configuration again as it was last deployed, as on a new host.
func (m *Member) Reinstall() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writeGeneration()
}

// writeGeneration does what a BOSH agent does: it writes a new generation, repoints the link and deletes the old one.
func (m *Member) writeGeneration() error {
	old := filepath.Join(m.dir, "generation-"+strconv.Itoa(m.generation))
	m.generation++
	dir := filepath.Join(m.dir, "generation-"+strconv.Itoa(m.generation))
	settings := []string{
		"ETCD_NAME=" + m.Name,
		"ETCD_CLIENT_CERT_AUTH=true",
		"ETCD_DATA_DIR=" + m.diskPath() + "/etcd",
		"ETCD_INITIAL_ADVERTISE_PEER_URLS=https://" + m.siteAddress(peerPort),
		"ETCD_INITIAL_CLUSTER=" + initialCluster(m.cluster.Members),
	}
	return errors.Join(
		m.deployed.Write(filepath.Join(dir, pairBase)),
		os.WriteFile(filepath.Join(dir, CAFile), m.config.CA.Cert, 0o600),
		os.WriteFile(filepath.Join(dir, SettingsFile), []byte(strings.Join(settings, "\n")+"\n"), 0o600),
		os.RemoveAll(m.ConfigDir()), os.Symlink(dir, m.ConfigDir()), os.RemoveAll(old))
}

// jobCommand is what the job's start script runs.
func (m *Member) jobCommand() (command, error) {
	// Like a bind mount, the resolved path outlives the link.
	dir, err := filepath.EvalSymlinks(m.ConfigDir())
	if err != nil {
		return command{}, err
	}
	m.log.rename(m, dir, JobConfig)
	data, err := os.ReadFile(filepath.Join(dir, SettingsFile))
	if err != nil {
		return command{}, err
	}
	run := command{
		env: []string{
			"ETCD_NAME=" + m.Name, "ETCD_DATA_DIR=" + m.diskPath() + "/etcd", fmt.Sprint("ETCD_QUOTA_BACKEND_BYTES=", m.config.Quota),
			"ETCD_CERT_FILE=etcd.crt", "ETCD_KEY_FILE=etcd.key", "ETCD_TRUSTED_CA_FILE=" + CAFile, "ETCD_PEER_CLIENT_CERT_AUTH=true",
			"ETCD_PEER_CERT_FILE=peer.crt", "ETCD_PEER_KEY_FILE=peer.key", "ETCD_PEER_TRUSTED_CA_FILE=peer-ca.crt",
		},
		file: func(name string) string {
			if folder := filepath.Dir(name); folder != "." && folder != JobConfig {
				m.config.Record.NotModelled("a certificate of etcd outside " + JobConfig + " is not modelled")
			}
			switch name = filepath.Base(name); name {
			case "peer-ca.crt":
				return m.onHost(JobConfig + "/" + CAFile)
			case "peer.crt", "peer.key":
				return m.onHost(JobConfig + "/" + name)
			}
			return filepath.Join(dir, name)
		},
		dataDir: func(name string) (string, error) {
			if !strings.HasPrefix(name, m.diskPath()+"/") {
				return "", m.cluster.refuse("an etcd data directory outside " + m.diskPath() + " is not modelled")
			}
			return m.onHost(name), nil
		},
	}
	for line := range strings.Lines(string(data)) {
		variable, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		run.env = append(run.env, variable+"="+strings.Trim(value, `"'`))
	}
	return run, nil
}
