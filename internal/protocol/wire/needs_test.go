package wire

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheNeedsOfTwoIncidentsReachThePlatform(t *testing.T) {
	g := NewWithT(t)
	both := Needs{Workers: 3, VCenter: true, AddonWorker: 1}.With(Needs{Workers: 2, NSX: true, EtcdQuota: 16 << 20})
	sent, err := json.Marshal(Spec{Needs: both})
	g.Expect(err).NotTo(HaveOccurred())
	var received Spec
	g.Expect(json.Unmarshal(sent, &received)).To(Succeed())
	g.Expect(received.Needs).To(Equal(Needs{Workers: 3, VCenter: true, NSX: true, AddonWorker: 1, EtcdQuota: 16 << 20}))
}
