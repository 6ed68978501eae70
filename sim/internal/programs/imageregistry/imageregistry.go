// Package imageregistry is the Supervisor's Image Registry operator. It offers the templates of each linked content library
// as VM images, and has the flaw of https://knowledge.broadcom.com/external/article/311962.
package imageregistry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25/mo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// Image is the operator.
var Image = program.Image{Name: "image-registry-operator", Tags: []string{"v8.0.2"}, Main: run}

const finalizer = "contentlibrary.imageregistry.vmware.com"

// libraryRefresh is how often the libraries are read from vCenter.
const libraryRefresh = 250 * time.Millisecond

type operator struct {
	kube    client.Client
	session *vsphere.Session
	log     *slog.Logger
}

func run(ctx context.Context, p *program.Process) error {
	session, err := vsphere.FromSecret(p)
	if err != nil {
		return err
	}
	m, _, err := p.Manager(manager.Options{Client: program.OwnWrites()})
	if err != nil {
		return err
	}
	o := &operator{kube: m.GetClient(), session: session, log: p.Log()}
	err = program.PerCluster(m, "contentlibrary", program.OfKind(api.ContentLibrary), program.OfKind(api.ClusterImage)).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			if err := o.reconcile(ctx); err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: libraryRefresh}, nil
		}))
	if err != nil {
		return fmt.Errorf("make the controller: %w", err)
	}
	return m.Start(ctx)
}

func (o *operator) reconcile(ctx context.Context) error {
	links := api.ListOf(api.ContentLibrary)
	if err := o.kube.List(ctx, links); err != nil {
		return fmt.Errorf("list the content libraries: %w", err)
	}
	offered := map[string]bool{}
	for _, link := range links.Items {
		templates, err := o.templates(ctx, api.DisplayName(&link))
		if err != nil {
			return fmt.Errorf("read content library %s: %w", api.DisplayName(&link), err)
		}
		if link.GetDeletionTimestamp() != nil {
			return o.unlink(ctx, &link, templates)
		}
		if controllerutil.AddFinalizer(&link, finalizer) {
			if err := o.kube.Update(ctx, &link); err != nil {
				return fmt.Errorf("add the finalizer of %s: %w", link.GetName(), err)
			}
		}
		for _, template := range templates {
			offered[template.Name] = true
		}
	}
	return o.offer(ctx, offered)
}

// templates reads the folder that stands for a library.
func (o *operator) templates(ctx context.Context, library string) ([]mo.VirtualMachine, error) {
	vim, err := o.session.Client(ctx)
	if err != nil {
		return nil, err
	}
	found, err := object.NewSearchIndex(vim).FindByInventoryPath(ctx, "/DC0/vm/"+library)
	if err != nil || found == nil {
		return nil, err
	}
	collector := property.DefaultCollector(vim)
	var folder mo.Folder
	if err := collector.RetrieveOne(ctx, found.Reference(), []string{"childEntity"}, &folder); err != nil {
		return nil, err
	}
	var templates []mo.VirtualMachine
	for _, child := range folder.ChildEntity {
		if child.Type != "VirtualMachine" {
			continue
		}
		var vm mo.VirtualMachine
		if err := collector.RetrieveOne(ctx, child, []string{"name", "config.template"}, &vm); err != nil {
			return nil, err
		}
		if vm.Config != nil && vm.Config.Template {
			templates = append(templates, vm)
		}
	}
	return templates, nil
}

// unlink has the flaw: it deletes the templates in vCenter, although other namespaces have the same library.
func (o *operator) unlink(ctx context.Context, link *unstructured.Unstructured, templates []mo.VirtualMachine) error {
	vim, err := o.session.Client(ctx)
	if err != nil {
		return err
	}
	for _, template := range templates {
		o.log.Info("Deleting the library item from vCenter", "item", template.Name, "contentLibrary", client.ObjectKeyFromObject(link))
		if err := vsphere.RunTask(ctx, object.NewVirtualMachine(vim, template.Self).Destroy); err != nil {
			return fmt.Errorf("delete template %s: %w", template.Name, err)
		}
	}
	controllerutil.RemoveFinalizer(link, finalizer)
	return o.kube.Update(ctx, link)
}

// offer keeps one image for each of these templates, and no other.
func (o *operator) offer(ctx context.Context, templates map[string]bool) error {
	images := api.ListOf(api.ClusterImage)
	if err := o.kube.List(ctx, images); err != nil {
		return fmt.Errorf("list the images: %w", err)
	}
	var errs []error
	existing := map[string]bool{}
	for _, image := range images.Items {
		name := api.DisplayName(&image)
		existing[name] = true
		if !templates[name] {
			errs = append(errs, o.kube.Delete(ctx, &image))
		}
	}
	for name := range templates {
		if existing[name] {
			continue
		}
		image := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"name": name}}}
		image.SetGroupVersionKind(api.ClusterImage)
		image.SetName(fmt.Sprintf("vmi-%.8x", sha256.Sum256([]byte(name))))
		errs = append(errs, o.kube.Create(ctx, image))
	}
	return errors.Join(errs...)
}
