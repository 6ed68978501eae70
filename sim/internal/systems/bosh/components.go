package bosh

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// This file has kube-apiserver, kube-controller-manager and kube-scheduler as jobs of a master.

// jobFiles has the name in a job's configuration directory of each file that kubeadm keeps under /etc/kubernetes.
var jobFiles = map[string]string{
	"controller-manager.conf": "kubeconfig", "scheduler.conf": "kubeconfig",
	"pki/ca.crt": "kubernetes-ca.pem", "pki/apiserver.crt": "kubernetes.pem", "pki/apiserver.key": "kubernetes-key.pem",
	"pki/apiserver-kubelet-client.crt": "kubelet-client-cert.pem", "pki/apiserver-kubelet-client.key": "kubelet-client-key.pem",
	"pki/etcd/ca.crt": "etcd-ca.crt", "pki/apiserver-etcd-client.crt": "etcd-client.crt", "pki/apiserver-etcd-client.key": "etcd-client.key",
	"pki/front-proxy-ca.crt":     "aggregator-ca.pem",
	"pki/front-proxy-client.crt": "aggregator.pem", "pki/front-proxy-client.key": "aggregator-key.pem",
	"pki/sa.key": "service-account-private-key.pem", "pki/sa.pub": "service-account-public-key.pem",
}

// JobConfig is a job's configuration directory.
func JobConfig(job string) string { return "/var/vcap/jobs/" + job + "/config/" }

// JobSettings is the file in it that has the job's arguments.
const JobSettings = "bpm.yml"

// bpm is the file by which BOSH's process manager starts a job.
type bpm struct {
	Processes []bpmProcess `json:"processes"`
}

type bpmProcess struct {
	Name       string   `json:"name"`
	Executable string   `json:"executable"`
	Args       []string `json:"args"`
}

// RenderJob gives the files of a component's job. flags name its credentials by kubeadm's paths.
func RenderJob(job string, flags []string, credentials shell.FS) (map[string][]byte, error) {
	files, process := map[string][]byte{}, bpmProcess{Name: job, Executable: "/var/vcap/packages/kubernetes/bin/" + job}
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		if relative, isFile := strings.CutPrefix(value, native.ConfigDir); isFile {
			content, err := credentials.ReadFile(value)
			if err != nil {
				return nil, fmt.Errorf("render the job %s: %w", job, err)
			}
			file := JobConfig(job) + jobFiles[relative]
			flag, files[file] = name+"="+file, content
		}
		process.Args = append(process.Args, flag)
	}
	settings, err := yaml.Marshal(bpm{[]bpmProcess{process}})
	files[JobConfig(job)+JobSettings] = settings
	return files, err
}

// JobArgs reads the arguments with which a job starts.
func JobArgs(job string, files shell.FS) ([]string, error) {
	data, err := files.ReadFile(JobConfig(job) + JobSettings)
	if err != nil {
		return nil, err
	}
	var settings bpm
	if err := yaml.Unmarshal(data, &settings); err != nil {
		return nil, fmt.Errorf("failed to parse job configuration: %w", err)
	}
	if len(settings.Processes) == 0 || path.Base(settings.Processes[0].Executable) != job {
		return nil, errors.New("invalid config: it has no process that runs " + job)
	}
	return settings.Processes[0].Args, nil
}
