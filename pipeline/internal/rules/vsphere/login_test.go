package vsphere

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

func TestLogin(t *testing.T) {
	dead := attachment(action.DeadSession)
	plain := ruletest.Object("VolumeAttachment", "v",
		"spec: {attacher: csi.vsphere.vmware.com}, status: {detachError: {message: "+action.DeadSession+"}}")
	again := logging(action.DeadSession, time.Minute, time.Second)
	for name, c := range map[string]struct {
		objects []string
		paths   map[string]http.HandlerFunc
		want    []string
	}{
		"another error":                   {[]string{attachment("no such volume")}, nil, nil},
		"it keeps trying in that session": {[]string{dead}, again, []string{"csi-dead-session %s: EvictPods AwaitSession"}},
		"the same, in a vanilla cluster":  {[]string{plain}, again, []string{"csi-dead-session %s: EvictPods AwaitSession"}},
		"one error, left until the retry": {[]string{dead}, logging(action.DeadSession, time.Minute), []string{"csi-dead-session %s: AwaitSession"}},
		"its tries are hours old":         {[]string{dead}, logging(action.DeadSession, 3*time.Hour, time.Minute), []string{"csi-dead-session %s: AwaitSession"}},
		"a login is refused too":          {[]string{plain, attachment(refused)}, again, []string{"csi-login-refused %s: escalate"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			result := findings.Look(t, ruletest.Cluster{Objects: append(c.objects, runningDriver), Paths: c.paths}.Start(t).Systems)
			for i := range c.want {
				c.want[i] = fmt.Sprintf(c.want[i], driverSubject)
			}
			g.Expect(result.Failures).To(BeEmpty())
			g.Expect(result.Summaries()).To(Equal(c.want))
		})
	}
}
