package metrics

import (
	"context"
	"io"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kube-state-metrics/v2/pkg/builder"
	generator "k8s.io/kube-state-metrics/v2/pkg/metric_generator"
	"k8s.io/kube-state-metrics/v2/pkg/options"
)

// stateJob runs the collectors of kube-state-metrics in this process, so it adds no object to the cluster.
func stateJob(ctx context.Context, client kubernetes.Interface) (job, error) {
	resources, err := stateResources(client)
	if err != nil {
		return job{}, err
	}
	var families familyNames
	b := builder.NewBuilder()
	b.WithMetrics(prometheus.NewRegistry())
	b.WithContext(ctx)
	b.WithKubeClient(client)
	b.WithSharding(0, 1)
	b.WithNamespaces(options.DefaultNamespaces)
	b.WithFamilyGeneratorFilter(&families)
	b.WithGenerateStoresFunc(b.DefaultGenerateStoresFunc())
	if err := b.WithEnabledResources(resources); err != nil {
		return job{}, err
	}
	writers := b.Build()
	scrape := func(_ context.Context, w io.Writer) error {
		for _, writer := range writers {
			if err := writer.WriteAll(w); err != nil {
				return err
			}
		}
		return nil
	}
	return job{"kube-state-metrics", families, fixed(instance{name: "kube-state-metrics:8443", scrape: scrape})}, nil
}

// stateResources are the default ones that this API server has, and Endpoints, which older rules read.
func stateResources(client kubernetes.Interface) ([]string, error) {
	lists, err := client.Discovery().ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	var resources []string
	for _, list := range lists {
		for _, resource := range list.APIResources {
			_, wanted := options.DefaultResources[resource.Name]
			if (wanted || resource.Name == "endpoints") && !slices.Contains(resources, resource.Name) {
				resources = append(resources, resource.Name)
			}
		}
	}
	return resources, nil
}

// familyNames admits the metrics that are on by default, and notes their names.
type familyNames []string

func (f *familyNames) Test(family generator.FamilyGenerator) bool {
	if !family.OptIn {
		*f = append(*f, family.Name)
	}
	return !family.OptIn
}
