package format

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

// The file is what the first release printed for doctor --example-target, and must never be edited.
func TestATargetOfVersion1MeansTheSame(t *testing.T) {
	g := NewWithT(t)
	t.Setenv("HOME", "/home/me")
	dir, err := filepath.Abs("testdata")
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(LoadTarget("testdata/target-1.yaml")).To(Equal(Target{
		Name:       "production-east",
		Kubernetes: &Kubernetes{Kubeconfig: "/home/me/.kube/config", Context: "production-east"},
		VCenter: &Endpoint{
			URL: "https://vcenter.example.com/sdk", Username: "administrator@vsphere.local",
			PasswordEnv: "VCENTER_PASSWORD", CAFile: dir + "/certs/vcenter.crt",
		},
		Etcd: &Etcd{
			Endpoints: []string{
				"https://master-0.example.com:2379", "https://master-1.example.com:2379", "https://master-2.example.com:2379",
			},
			CAFile: dir + "/certs/etcd-ca.crt", CertFile: dir + "/certs/etcdctl.crt", KeyFile: dir + "/certs/etcdctl.key",
		},
		NSX:  &Endpoint{URL: "https://nsx.example.com", Username: "admin", PasswordFile: dir + "/secrets/nsx"},
		BOSH: &BOSH{Deployment: "service-instance_1234"},
		Hosts: []Host{
			{Name: "vcenter", Role: RoleVCenter, Address: "vcenter.example.com", User: "root", PasswordEnv: "APPLIANCE_PASSWORD"},
			{
				Name: "esxi-01", Role: RoleESXi, Address: "esxi-01.example.com:22", User: "root",
				KeyFile: "/home/me/.ssh/id_ed25519", KnownHostsFile: "/home/me/.ssh/known_hosts",
			},
		},
	}))
}
