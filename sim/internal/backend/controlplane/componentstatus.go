package controlplane

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/emicklei/go-restful/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/probe"
	"k8s.io/kubernetes/pkg/registry/core/componentstatus"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// serveComponentStatuses has upstream's code ask the platform about the components. It would probe two ports of the real machine.
func serveComponentStatuses(s *server.GenericAPIServer, etcd storagebackend.Config) {
	const resource = "componentstatuses"
	storage := componentstatus.NewStorage(func() map[string]componentstatus.Server {
		return map[string]componentstatus.Server{
			"controller-manager": component{self.ControllerManager, 10257}, "scheduler": component{self.Scheduler, 10259},
			"etcd-0": &componentstatus.EtcdServer{Config: etcd},
		}
	})
	scope := &handlers.RequestScope{
		Namer: handlers.ContextBasedNaming{Namer: meta.NewAccessor(), ClusterScoped: true}, Serializer: legacyscheme.Codecs,
		ParameterCodec: legacyscheme.ParameterCodec, Convertor: legacyscheme.Scheme, TableConvertor: storage,
		Resource: corev1.SchemeGroupVersion.WithResource(resource), Kind: corev1.SchemeGroupVersion.WithKind("ComponentStatus"),
		MetaGroupVersion: metav1.SchemeGroupVersion,
	}
	s.Handler.GoRestfulContainer.Filter(func(request *restful.Request, response *restful.Response, chain *restful.FilterChain) {
		switch name, isStatus := strings.CutPrefix(request.Request.URL.Path, "/api/v1/"+resource); {
		case !isStatus || request.Request.Method != http.MethodGet:
			chain.ProcessFilter(request, response)
		case name == "":
			handlers.ListResource(storage, nil, scope, false, 0)(response.ResponseWriter, request.Request)
		default:
			handlers.GetResource(storage, scope)(response.ResponseWriter, request.Request)
		}
	})
}

type component struct {
	name string
	port int
}

func (c component) DoServerCheck() (probe.Result, string, error) {
	response, err := (&http.Client{Transport: toPlatform}).Get("http://platform/components/" + c.name)
	if err != nil {
		return probe.Unknown, "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		const refused = `Get "https://127.0.0.1:%d/healthz": dial tcp 127.0.0.1:%[1]d: connect: connection refused`
		return probe.Failure, fmt.Sprintf(refused, c.port), nil
	}
	return probe.Success, "ok", nil
}
