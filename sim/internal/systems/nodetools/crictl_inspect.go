package nodetools

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

// status is the part of a container's or a sandbox's status that is modelled.
type status struct {
	ID       string `json:"id"`
	Metadata struct {
		Attempt   int    `json:"attempt"`
		Name      string `json:"name"`
		Namespace string `json:"namespace,omitempty"`
		UID       string `json:"uid,omitempty"`
	} `json:"metadata"`
	State     string            `json:"state"`
	CreatedAt time.Time         `json:"createdAt"`
	StartedAt time.Time         `json:"startedAt,omitzero"`
	Image     imageSpec         `json:"image,omitzero"`
	Labels    map[string]string `json:"labels"`
	Network   *podNetwork       `json:"network,omitempty"`
}

type podNetwork struct {
	IP string `json:"ip"`
}

type imageSpec struct {
	Image string `json:"image"`
}

// printer declares the flags for the form of the output.
func (c crictl) printer() func(status) error {
	format, layout := c.options.String("-o --output", "json"), c.options.String("--template", "")
	c.options.Ignore("-q --quiet")
	return func(s status) error {
		encoded, err := json.MarshalIndent(map[string]status{"status": s}, "", "  ")
		switch {
		case err != nil:
			return err
		case *format == "json":
			c.Omits("all but the names, labels, times, state and address in what crictl inspects")
			return c.println(string(encoded))
		case *format != "go-template":
			return c.Unknown("--output " + *format)
		}
		parsed, err := template.New("").Option("missingkey=error").Parse(*layout)
		var fields any
		var filled strings.Builder
		if err != nil || json.Unmarshal(encoded, &fields) != nil || parsed.Execute(&filled, fields) != nil {
			return c.NotModelled(fmt.Sprintf("the template %q of crictl", *layout))
		}
		return c.println(filled.String())
	}
}

func (c crictl) inspect(context.Context) error {
	show := c.printer()
	return c.eachContainer(func(_ string, x backend.Container) error {
		s := status{
			ID: x.ID, State: "CONTAINER_" + strings.ToUpper(x.State), CreatedAt: x.Started, StartedAt: x.Started,
			Image: imageSpec{x.Image}, Labels: containerLabels(x),
		}
		s.Metadata.Name, s.Metadata.Attempt = x.Name, x.Restarts
		return show(s)
	})
}

func (c crictl) inspectPods(context.Context) error {
	show := c.printer()
	return c.eachPod(func(_ string, pod sandbox) error {
		s := status{ID: pod.ID, State: "SANDBOX_" + strings.ToUpper(pod.state()), CreatedAt: pod.Created, Labels: sandboxLabels(pod)}
		s.Metadata.Name, s.Metadata.Namespace, s.Metadata.UID, s.Metadata.Attempt = pod.Name, pod.Namespace, pod.UID, pod.attempt
		s.Network = &podNetwork{}
		if pod.Ready {
			s.Network.IP = pod.IP
		}
		return show(s)
	})
}
