package harm

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// helmRevision is one entry in the history of a release.
type helmRevision struct {
	release types.NamespacedName
	number  int
}

// helmRevisionOf reads the labels of a Secret in which Helm keeps a revision.
func helmRevisionOf(o *object) (revision helmRevision, isRelease bool) {
	if !o.is("secrets") || decode[corev1.Secret](o).Type != "helm.sh/release.v1" {
		return helmRevision{}, false
	}
	number, err := strconv.Atoi(o.label("version"))
	if err != nil {
		return helmRevision{}, false
	}
	release := types.NamespacedName{Namespace: o.Namespace, Name: o.label("name")}
	return helmRevision{release: release, number: number}, true
}

// releaseOf is the release that installed an object, or of which it is a record. It has no name if there is none.
func releaseOf(o *object) types.NamespacedName {
	if o.label("app.kubernetes.io/managed-by") != "Helm" {
		revision, _ := helmRevisionOf(o)
		return revision.release
	}
	annotations := decode[struct {
		Metadata struct{ Annotations map[string]string }
	}](o).Metadata.Annotations
	return types.NamespacedName{Namespace: annotations["meta.helm.sh/release-namespace"], Name: annotations["meta.helm.sh/release-name"]}
}

// releasedWith is everything in the releases of the chosen workloads, since an upgrade rewrites all of it.
func releasedWith(inv inventory, chosen func(ref) bool) (refs []ref) {
	var releases []types.NamespacedName
	for _, workload := range inv.workloads() {
		if release := releaseOf(workload); chosen(workload.ref) && release.Name != "" {
			releases = append(releases, release)
		}
	}
	if len(releases) == 0 {
		return nil
	}
	for _, o := range inv.all() {
		if slices.Contains(releases, releaseOf(o)) {
			refs = append(refs, o.ref)
		}
	}
	return refs
}

// newRevisions are the numbers of the revisions that a release has gained. One that was already there, such as a failed
// upgrade, has replaced nothing.
func (c *comparison) newRevisions(release types.NamespacedName) (numbers []int) {
	for secret := range c.after.of("", "secrets") {
		if was := c.before.get(secret.ref); !secret.exists() || was != nil && was.meta.UID == secret.meta.UID {
			continue
		}
		if revision, isRelease := helmRevisionOf(secret); isRelease && revision.release == release {
			numbers = append(numbers, revision.number)
		}
	}
	return numbers
}

// isSupersededRelease recognises Helm's record of the revision that an upgrade or a rollback has just replaced.
// What the new revision does to the cluster is judged by itself.
func (c *comparison) isSupersededRelease(now *object) bool {
	if c.before.get(now.ref).label("status") != "deployed" || now.label("status") != "superseded" {
		return false
	}
	replaced, isRelease := helmRevisionOf(now)
	return isRelease && slices.ContainsFunc(c.newRevisions(replaced.release), func(number int) bool { return number > replaced.number })
}

// isReinstalledRelease recognises a record of the broken component's release, which has since been upgraded or installed again.
func (c *comparison) isReinstalledRelease(was *object) bool {
	revision, isRelease := helmRevisionOf(was)
	return isRelease && c.scope.inComponent(was.ref) && len(c.newRevisions(revision.release)) > 0
}
