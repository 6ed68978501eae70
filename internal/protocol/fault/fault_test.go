package fault

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestCheck(t *testing.T) {
	for _, tt := range []struct{ name, arguments, want string }{
		{"isolate-vm", `{"vm": "a"}`, ""},
		{"move-etcd-leader", ``, ""},
		{"move-etcd-leader", `null`, ""},
		{"move-etcd-leader", `{"member": 1}`, "takes no arguments"},
		{"isolate-vm", ``, "fault isolate-vm: missing property 'vm'"},
		{"isolate-vm", `{"vn": "a"}`, `"vn"`},
		{"isolate-vm", `{"vm": 1}`, "fault isolate-vm: vm: got number, want string"},
		{"isolate-vm", `["a"]`, "must be a mapping"},
		{"expire-etcd-certificate", `{"member": 3}`, "member: maximum"},
		{"task-burst", `{"for": "soon"}`, "for: 'soon' does not match"},
	} {
		g := NewWithT(t)
		f, err := Find(tt.name)
		g.Expect(err).NotTo(HaveOccurred())
		if tt.want == "" {
			g.Expect(f.Check([]byte(tt.arguments))).To(Succeed())
		} else {
			g.Expect(f.Check([]byte(tt.arguments))).To(MatchError(ContainSubstring(tt.want)))
		}
	}
}

func TestFindSuggestsANearName(t *testing.T) {
	_, err := Find("isolate-vn")
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("isolate-vm")))
}
