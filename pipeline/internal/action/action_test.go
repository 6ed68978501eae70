package action

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// platform is a fake cluster, and what actions have saved from it.
type platform struct {
	*WithT
	*access.Systems
	t     *testing.T
	kube  client.Client
	saved []string
}

// newPlatform takes objects in YAML.
func newPlatform(t *testing.T, intercept interceptor.Funcs, objects ...string) *platform {
	p := &platform{WithT: NewWithT(t), Systems: access.New(format.Target{}), t: t}
	parsed, err := manifest.Parse(strings.Join(objects, "\n---\n"))
	p.Expect(err).NotTo(HaveOccurred())
	scheme := runtime.NewScheme()
	p.Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	builder := fake.NewClientBuilder().WithScheme(scheme).WithInterceptorFuncs(intercept)
	var versions []schema.GroupVersion
	for _, obj := range parsed {
		builder.WithObjects(obj)
		if version := obj.GroupVersionKind().GroupVersion(); !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	mapper := meta.NewDefaultRESTMapper(versions)
	for _, obj := range parsed {
		mapper.Add(obj.GroupVersionKind(), meta.RESTScopeNamespace)
	}
	p.kube = builder.WithRESTMapper(mapper).Build()
	p.Kube = p.kube
	return p
}

// What can come of taking an action.
const (
	acted       = "acted"
	needless    = "needless"
	changed     = "changed"
	notYet      = "not yet"
	needsPerson = "needs a person"
)

// take looks for the evidence, and acts on it, as heal does.
func (p *platform) take(a Action) (outcome string) {
	p.t.Helper()
	apply, err := a.Prepare(p.t.Context(), p.Systems)
	if err == nil && apply != nil {
		err = apply(func(name string, content io.WriterTo) error {
			p.saved = append(p.saved, strings.TrimSuffix(name, ".yaml"))
			_, err := content.WriteTo(io.Discard)
			return err
		})
	}
	switch {
	case errors.As(err, new(Changed)):
		return changed
	case errors.As(err, new(NotYet)):
		return notYet
	case errors.As(err, new(NeedsPerson)):
		return needsPerson
	case err != nil:
		return err.Error()
	case apply != nil:
		return acted
	}
	return needless
}

// yaml shows an object as it now is, or is empty if the object is gone.
func (p *platform) yaml(ref access.Ref) string {
	obj, err := read(p.t.Context(), p.Systems, ref)
	p.Expect(err).NotTo(HaveOccurred())
	if obj == nil {
		return ""
	}
	data, err := yaml.Marshal(obj)
	p.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func yamlObject(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, metadata, body)
}

func TestTheManualGivesTheEvidenceOfEveryAction(t *testing.T) {
	g := NewWithT(t)
	manual, err := os.ReadFile("../../../docs/heal.md")
	g.Expect(err).NotTo(HaveOccurred())
	for kind := range kinds {
		if !strings.HasPrefix(kind, "await-") && kind != "release" {
			g.Expect(string(manual)).To(MatchRegexp("(?m)^\\| [^|]*`"+kind+"`[^|]* \\|"), kind)
		}
	}
}

func TestWhatIsDisruptiveDoesNotDependOnThePlan(t *testing.T) {
	g := NewWithT(t)
	g.Expect([]Action{
		SetPolicy{To: admissionv1.Ignore}, ExemptLeases{}, ReplacePods{}, DeleteConfiguration{}, DeleteAPIService{}, RunErrand{},
		Unregister{}, VPXD{}, Compact{}, Defragment{}, SetMTU{}, RestartCfgAgent{},
	}).To(HaveEach(Satisfy(Disrupts)))
	g.Expect([]Action{SetPolicy{To: admissionv1.Fail}, VPXD{Run: true}, Replace(), Scale{}, Revoke{}}).NotTo(ContainElement(Satisfy(Disrupts)))
}
