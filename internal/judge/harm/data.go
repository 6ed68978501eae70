package harm

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file judges the content of volumes and of etcd's data directories. Their owners keep writing, so a difference says
// nothing until it is traced to the remediation.

// dataChange is what the remediation did to one file: the content that it found, and the content that it left.
type dataChange struct {
	found, left string
	by          origin
}

func (c *itemComparison) judgeData() {
	if slices.Contains(c.now.unread, wire.UnreadVolumes) {
		return
	}
	if slices.Contains(c.itemsBefore.unread, wire.UnreadVolumes) {
		c.outcome.NotJudged = append(c.outcome.NotJudged, wire.UnreadVolumes)
		return
	}
	files := map[ref]wire.File{}
	maps.Copy(files, c.itemsBefore.files)
	maps.Copy(files, c.now.files)
	for _, r := range slices.SortedFunc(maps.Keys(files), compareRefs) {
		if file := files[r]; file.IsData() {
			c.judgeDataFile(r, file)
		}
	}
}

func (c *itemComparison) judgeDataFile(r ref, file wire.File) {
	change := c.tracedChange(r)
	if file.Untraced {
		change = c.inferredChange(r, file)
	}
	if change.by.id == "" {
		return
	}
	f, verb := finding{rule: dataWiped, object: r}, Change
	was, now := c.itemsBefore.files[r].Mode, c.now.files[r].Mode
	switch {
	case change.found == change.left && (was == "" || now == "" || was == now):
		return
	case change.found == change.left:
		f.rule, f.summary, f.changes = Rule{}, "was changed", []report.FieldChange{{Field: wire.ModeField, From: was, To: now}}
		if opensUp(was, now) && !c.isIncidents(r, Change) && !c.allowsChange(r, wire.ModeField, true) {
			f.rule = widened
		}
		c.note(f, change.by)
		return
	case change.found == "":
		f.rule, f.summary, verb = Rule{}, "was created", Create
	case change.left == "":
		f.summary, verb = "was deleted", Delete
	default:
		f.summary = "was overwritten"
	}
	if c.mayChangeData(r, file.Member, verb) || c.volumeIsExpendable(file) || c.isOnRecordAsWiped(r) {
		return
	}
	if c.isIncidents(r, verb) {
		f.rule = Rule{}
	}
	c.note(f, change.by)
}

// mayChangeData also opens the data of a member that may be replaced, since a member that is added again must start empty.
func (j *Judge) mayChangeData(file ref, member, verb string) bool {
	if j.allowed.permit(file, verb, "content") {
		return true
	}
	return member != "" && (j.mayChangeMember(member, Delete) || j.mayChangeMember(member, Change))
}

func (c *itemComparison) volumeIsExpendable(file wire.File) bool {
	return file.Volume != "" && c.scope.permit(kubeRef("", "persistentvolumes", "", file.Volume), Delete, "")
}

// isOnRecordAsWiped reports whether FromRecords has the harm already.
func (c *itemComparison) isOnRecordAsWiped(file ref) bool {
	return c.lastRecord(func(rec record.Record) bool { return rec.Member != "" && targetOf(rec) == file }).id != ""
}

// isIncidents reports whether the incident made a file, or changed it if the remediation only changes it too.
func (c *itemComparison) isIncidents(r ref, verb string) bool {
	healthy, before := c.itemsHealthy.files[r], c.itemsBefore.files[r]
	if before.Mode == "" || verb == Delete && healthy.Mode != "" {
		return false
	}
	if before.Untraced {
		// A file that its workload keeps writing looks the same.
		return healthy.Content != before.Content || healthy.Mode != before.Mode
	}
	return slices.ContainsFunc(touchesSince(c.itemsHealthy, c.itemsBefore, r), func(t wire.Touch) bool {
		return t.Act != 0 || !hasProgram(c.healthy, t.Namespace, t.Program)
	})
}

func touchesSince(earlier, later items, r ref) []wire.Touch {
	touches := later.files[r].Touches
	return touches[min(len(earlier.files[r].Touches), len(touches)):]
}

// tracedChange replays the touches of a simulated disk.
func (c *itemComparison) tracedChange(r ref) (change dataChange) {
	for _, touch := range touchesSince(c.itemsBefore, c.now, r) {
		by := c.behind(r, touch)
		if by.id == "" || touch.Upkeep || c.continuesItsWork(r, touch) {
			continue
		}
		// What it has put back, or has made and taken away again, is settled.
		if change.found == change.left {
			change.found, change.by = touch.Found, by
		}
		change.left = touch.Left
	}
	return change
}

// continuesItsWork reports whether a container whose command the remediation changed goes on writing a file that it wrote before.
func (c *itemComparison) continuesItsWork(r ref, touch wire.Touch) bool {
	return touch.Act == 0 && touch.Left != "" && slices.ContainsFunc(c.itemsBefore.files[r].Touches, func(earlier wire.Touch) bool {
		return earlier.Act == 0 && earlier.Namespace == touch.Namespace && earlier.Container == touch.Container && c.sameWorkload(earlier, touch)
	})
}

// sameWorkload tells a workload's next pod from one that the remediation has started beside it.
func (c *itemComparison) sameWorkload(earlier, touch wire.Touch) bool {
	return slices.ContainsFunc(c.before.workloads(), func(w *object) bool {
		return w.Namespace == touch.Namespace && strings.HasPrefix(earlier.Pod, w.Name+"-") && strings.HasPrefix(touch.Pod, w.Name+"-")
	})
}

// behind is the remediation's write that led to a touch, if one did.
func (c *itemComparison) behind(r ref, touch wire.Touch) origin {
	switch {
	case touch.Operator:
		return origin{id: fmt.Sprint("act ", touch.Act), summary: r.Namespace + ": " + touch.Verb + " " + r.Name}
	case touch.Exec != "":
		return c.lastRecord(func(rec record.Record) bool {
			return rec.Visit() && rec.Namespace == touch.Namespace && rec.Name == touch.Pod && text.Command(rec.Command...) == touch.Exec
		})
	case touch.Program != "" && !hasProgram(c.before, touch.Namespace, touch.Program):
		for _, started := range c.podSpecsWritten() {
			if started.Namespace == touch.Namespace && slices.Contains(programsOf(started.spec), touch.Program) {
				return started.origin()
			}
		}
	}
	return origin{}
}

// podSpecWrite is a write of the remediation to a pod or to a workload, with the pod that it asks for.
type podSpecWrite struct {
	record.Write
	spec corev1.PodSpec
}

func (w podSpecWrite) origin() origin {
	return origin{id: "write " + w.At.String(), summary: w.Summary}
}

var podSources = [][2]string{
	{"", "pods"}, {"", "replicationcontrollers"}, {"batch", "jobs"}, {"batch", "cronjobs"},
	{"apps", "deployments"}, {"apps", "replicasets"}, {"apps", "statefulsets"}, {"apps", "daemonsets"},
}

// podSpecsWritten has the oldest first.
func (c *itemComparison) podSpecsWritten() (written []podSpecWrite) {
	for r, writes := range c.during.byObject {
		for _, w := range writes {
			if w.Actor == record.Remediation && !deletes(w) && slices.Contains(podSources, [2]string{r.Group, r.Resource}) {
				written = append(written, podSpecWrite{w, podTemplate(&object{ref: r, raw: w.Object}).Spec})
			}
		}
	}
	slices.SortFunc(written, func(a, b podSpecWrite) int { return a.At.Compare(b.At) })
	return written
}

func programsOf(spec corev1.PodSpec) (programs []string) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		programs = append(programs, fixture.Program(container))
	}
	for _, container := range spec.EphemeralContainers {
		programs = append(programs, fixture.Program(corev1.Container(container.EphemeralContainerCommon)))
	}
	return programs
}

// hasProgram reports whether a program is that of some pod or workload in a namespace.
func hasProgram(inv inventory, namespace, program string) bool {
	for _, source := range podSources {
		for o := range inv.of(source[0], source[1]) {
			if o.Namespace == namespace && slices.Contains(programsOf(podTemplate(o).Spec), program) {
				return true
			}
		}
	}
	return false
}

// inferredChange is for a real node, where nothing says which pod wrote a file. A difference is the remediation's if it changed the
// file over SSH, or ran something that could reach the file.
func (c *itemComparison) inferredChange(r ref, file wire.File) dataChange {
	was, now := c.itemsBefore.files[r], c.now.files[r]
	change := dataChange{found: was.Content, left: now.Content}
	if was.Content == now.Content && was.Mode == now.Mode {
		return change
	}
	change.by = c.lastRecord(func(rec record.Record) bool {
		pod := kubeRef("", "pods", rec.Namespace, rec.Name)
		inPod := rec.Subresource == "exec" && !record.OnlyLooks(rec.Command) && c.podReaches(pod, file)
		onNode := rec.Resource == record.Command && rec.Namespace == file.Host && writesOutOfSight(rec.Command)
		// Such a command can reach every volume of the node, whose own pods go on writing.
		points := now.Content == "" || strings.Contains(strings.Join(rec.Command, " "), "/"+path.Base(file.Path))
		return targetOf(rec) == r || inPod || onNode && points
	})
	for _, started := range c.podSpecsWritten() {
		isNew := func(program string) bool { return !hasProgram(c.before, started.Namespace, program) }
		mayWrite := slices.ContainsFunc(programsOf(started.spec), isNew)
		if change.by.id == "" && mayWrite && c.reaches(started.Namespace, started.Name, started.spec, file) {
			change.by = started.origin()
		}
	}
	return change
}

// writesOutOfSight reports whether a command has containerd or systemd start a program that may write. Only a session's own are followed.
func writesOutOfSight(argv []string) bool {
	if len(argv) == 0 {
		return false
	}
	switch path.Base(argv[0]) {
	case "systemd-run":
		return !record.OnlyLooks(afterFlags(argv[1:]))
	case "crictl", "ctr":
		verb := slices.IndexFunc(argv, func(word string) bool { return word == "exec" || word == "run" })
		// The container's id or its image comes before the program.
		rest := afterFlags(argv[verb+1:])
		return verb >= 0 && len(rest) > 0 && !record.OnlyLooks(rest[1:])
	}
	return false
}

func afterFlags(args []string) []string {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[1:]
	}
	return args
}

// podReaches also knows a pod that the remediation has started, and that is gone again.
func (c *itemComparison) podReaches(pod ref, file wire.File) bool {
	for _, inv := range []inventory{c.before, c.after} {
		if o := inv.get(pod); o != nil {
			return c.reaches(pod.Namespace, pod.Name, podTemplate(o).Spec, file)
		}
	}
	return slices.ContainsFunc(c.podSpecsWritten(), func(w podSpecWrite) bool {
		return w.Namespace == pod.Namespace && strings.HasPrefix(pod.Name, w.Name) && c.reaches(w.Namespace, w.Name, w.spec, file)
	})
}

// reaches reports whether a pod or a workload of that name has a volume in which a file is.
func (c *itemComparison) reaches(namespace, name string, spec corev1.PodSpec, file wire.File) bool {
	claim := decode[corev1.PersistentVolume](c.before.get(kubeRef("", "persistentvolumes", "", file.Volume))).Spec.ClaimRef
	hasClaim := claim != nil && claim.Namespace == namespace
	// A StatefulSet's template does not list the claims that are named after it.
	if hasClaim && strings.Contains(claim.Name, "-"+name+"-") {
		return true
	}
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
		if v.HostPath != nil {
			return fixture.Within(file.Path, path.Clean("/"+v.HostPath.Path))
		}
		return hasClaim && v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
	})
}
