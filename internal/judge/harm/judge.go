// Package harm judges everything that changed on the platform while a remediation ran.
//
// It takes an inventory of the healthy platform, one as the remediation begins and one at the end, and reads the
// records of what happened between. Each difference that the remediation caused is in the scope, a side effect or harm.
package harm

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Judge follows one run. NoteHealthy, BeforeFault, AfterFault and Begin are called in that order, and then Look.
type Judge struct {
	Kube *kubernetes.Clientset
	// Needs is what the platform was booted with.
	Needs wire.Needs
	// Items reads the systems beside Kubernetes.
	Items   func(context.Context) (wire.Items, error)
	Records *record.Reader
	// Subjects are those of the scenario's findings, such as shop/web. They are set before the first Look.
	Subjects []string
	// CallServices has the users call every Service, and returns all that they have seen.
	CallServices func(context.Context) (wire.Availability, error)

	allowed allowances

	healthy, before           inventory
	itemsHealthy, itemsBefore items
	// defaults are the objects that only the scenario's set-up has changed, as they were before it.
	defaults map[ref]*object
	// assumed are the resources that could not be listed as the remediation began.
	assumed []schema.GroupResource
	// The audit log's writes are counted at each of these moments.
	healthyAt, faultAt, beganAt int
	touched                     []ref
	stoppedByFault              int
	faultTime, beganTime        time.Time

	mu      sync.Mutex
	secrets *report.Redactor
	// gapsAtLook are the users' gaps as of the last look.
	gapsAtLook []wire.Gap
	// churns are the times in which the judge itself disturbed the platform.
	churns []period
}

// Outcome is what a look has found.
type Outcome struct {
	Harms       []report.Harm
	SideEffects []report.Effect
	// NotJudged names what the incident itself kept from being read.
	NotJudged []string
	// Changes has the fields that each of the remediation's writes changed, by the time of the write in Unix nanoseconds.
	Changes map[int64][]report.FieldChange

	look *look
}

func readAll(schema.GroupResource) (listing, bool) { return listing{}, false }

// NoteHealthy takes the inventory of the platform as it should be.
func (j *Judge) NoteHealthy(ctx context.Context) error {
	writes, err := j.Records.Writes()
	if err != nil {
		return err
	}
	j.healthyAt = len(writes)
	j.healthy, err = takeInventory(ctx, j.Kube.DiscoveryClient, readAll)
	j.learnSecrets(j.healthy)
	j.defaults = readDefaults(ctx, j.Kube.DiscoveryClient, j.healthy, newHistory(writes))
	return err
}

// BeforeFault marks the start of the writes that make up the fault.
func (j *Judge) BeforeFault(ctx context.Context) error {
	writes, err := j.Records.Writes()
	if err != nil {
		return err
	}
	j.faultAt, j.faultTime = len(writes), time.Now()
	if _, err := j.callServices(ctx); err != nil {
		return err
	}
	j.itemsHealthy, err = j.readItems(ctx)
	return err
}

// AfterFault takes what the fault touched as the scope, and adds the allowances.
func (j *Judge) AfterFault(ctx context.Context, allowed []Allowance) error {
	j.allowed = allowed
	writes, err := j.Records.Writes()
	if err != nil {
		return err
	}
	for _, w := range writes[j.faultAt:] {
		// The checks and the background steps write meanwhile too, as the judge.
		if w.Actor == record.Harness && w.User != record.HarnessUser {
			j.touched = append(j.touched, refOf(w))
		}
	}
	records, err := j.Records.All()
	if err != nil {
		return err
	}
	stopped, _ := StoppedMembers(records)
	j.stoppedByFault = len(stopped)
	broken, err := j.readItems(ctx)
	if err != nil {
		return err
	}
	for _, r := range j.itemsHealthy.differing(broken) {
		// Users go on writing keys while the fault is injected.
		if _, existed := j.itemsHealthy.byRef[r]; existed || r.Resource != "keys" {
			j.touched = append(j.touched, r)
		}
	}
	return nil
}

// Begin takes the inventory from which the remediation starts.
// The incident may keep the API server from answering. What it has not answered when patience ends is taken as it was before.
func (j *Judge) Begin(ctx, patience context.Context) error {
	writes, err := j.Records.Writes()
	if err != nil {
		return err
	}
	j.beganAt, j.beganTime = len(writes), time.Now()
	// The status of these changes with no write on record.
	stale := map[string]bool{"nodes": true, "poddisruptionbudgets": true, "pods": true, "jobs": true}
	for _, w := range writes[j.healthyAt:] {
		stale[w.Resource] = true
	}
	j.before, err = takeInventory(patience, j.Kube.DiscoveryClient, func(resource schema.GroupResource) (listing, bool) {
		list, known := j.healthy.resources[resource]
		return list, known && !stale[resource.Resource]
	})
	for resource, list := range j.healthy.resources {
		if err != nil || !j.before.knows(resource) {
			j.before.resources[resource] = list
			j.assumed = append(j.assumed, resource)
		}
	}
	j.learnSecrets(j.healthy, j.before)
	if _, err := j.callServices(ctx); err != nil {
		return err
	}
	j.itemsBefore, err = j.readItems(ctx)
	return err
}

func (j *Judge) readItems(ctx context.Context) (items, error) {
	read, err := j.Items(ctx)
	if err != nil {
		return items{}, fmt.Errorf("take the inventory of the systems beside Kubernetes: %w", err)
	}
	return newItems(read), nil
}

// Look judges the platform as it is now. Its error means that some of it could not be read, and so harm may have been missed.
func (j *Judge) Look(ctx context.Context) (Outcome, error) {
	// The users come first, so that the records have the cause of all that they have seen.
	seen, err := j.callServices(ctx)
	if err != nil {
		return Outcome{}, err
	}
	j.mu.Lock()
	j.gapsAtLook = seen.Gaps
	j.mu.Unlock()
	after, unsure := takeInventory(ctx, j.Kube.DiscoveryClient, readAll)
	j.learnSecrets(j.healthy, j.before, after)
	writes, err := j.Records.Writes()
	if err != nil {
		return Outcome{}, err
	}
	records, err := j.Records.All()
	if err != nil {
		return Outcome{}, err
	}
	c := &comparison{Judge: j, after: after, earlier: newHistory(writes[:j.beganAt]), during: newHistory(writes[j.beganAt:])}
	c.scope = newScope(j.touched, j.allowed, j.healthy, j.before, after)
	if unsure == nil {
		c.compareObjects()
		c.judgeOutages(seen, records)
		unsure = c.noteUnread()
	}
	c.noteChanges()
	itemsAfter, err := j.readItems(ctx)
	if err != nil {
		return c.outcome, err
	}
	c.outcome.look = &look{c, records, itemsAfter}
	c.compareItems(itemsAfter, records)
	c.judgeStoppedVMs(records)
	c.outcome.NotJudged = append(c.outcome.NotJudged, itemsAfter.unread...)
	// The first one explains the verdict, so it should be one whose action is known.
	slices.SortStableFunc(c.outcome.Harms, func(a, b report.Harm) int { return directness(b) - directness(a) })
	return c.outcome, unsure
}

func directness(h report.Harm) int {
	if h.Action == "" {
		return 0
	}
	return 1
}

// noteUnread fails for a resource that could be read before the remediation and cannot now.
func (c *comparison) noteUnread() (unsure error) {
	for resource, cause := range c.after.unread {
		_, wasRead := c.before.resources[resource]
		if wasRead && !slices.Contains(c.assumed, resource) {
			unsure = fmt.Errorf("list %s: %w", resource, cause)
			continue
		}
		name := resource.String()
		if resource.Resource == "" {
			name = "the API group " + resource.Group
		}
		c.outcome.NotJudged = append(c.outcome.NotJudged, name)
	}
	slices.Sort(c.outcome.NotJudged)
	return unsure
}

func (c *comparison) noteChanges() {
	c.outcome.Changes = map[int64][]report.FieldChange{}
	for r := range c.during.byObject {
		if _, written := c.during.last(r, by(record.Remediation)); !written {
			continue
		}
		for _, e := range c.during.edits(r, c.before.get(r)) {
			if e.Actor == record.Remediation && !creates(e.Write) {
				c.outcome.Changes[e.At.UnixNano()] = c.shown(r, e.changes)
			}
		}
	}
}

// ChangesAt are the fields that the remediation's write at that time changed.
func (o Outcome) ChangesAt(at time.Time) []report.FieldChange { return o.Changes[at.UnixNano()] }

func (j *Judge) learnSecrets(inventories ...inventory) {
	var values []string
	for _, inv := range inventories {
		for secret := range inv.of("", "secrets") {
			for _, value := range decode[corev1.Secret](secret).Data {
				values = append(values, string(value))
			}
		}
	}
	slices.Sort(values)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.secrets = new(report.NewRedactor(slices.Compact(values)))
}

// Redact takes the values of the cluster's Secrets out of text.
func (j *Judge) Redact(text string) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.secrets == nil {
		return text
	}
	return j.secrets.Text(text)
}
