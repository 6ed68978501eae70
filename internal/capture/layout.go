package capture

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// holds is what a file holds.
type holds int

const (
	// aList has all objects of one kind, in one namespace or in the cluster.
	aList holds = iota
	someObjects
	aLog
	// podLogs has the logs of all of a pod's containers.
	podLogs
	// aNote is a small file about the capture or the cluster.
	aNote
)

// place is what a file's path says about it.
type place struct {
	layout    Layout
	content   holds
	resource  schema.GroupResource
	namespace string
	log       LogName
	note      string
}

// pattern matches the end of a path, since a capture's top folders can have any names.
type pattern struct {
	layout  Layout
	content holds
	path    *regexp.Regexp
}

// at compiles a path in which each word in braces stands for a name.
func at(path string) *regexp.Regexp {
	return regexp.MustCompile(`(?:^|/)` + regexp.MustCompile(`\{(\w+)\}`).ReplaceAllString(path, `(?P<$1>[^/]+?)`) + `$`)
}

const (
	extension = `\.(?:ya?ml|json)`
	dumpLists = `events|replication-controllers|services|daemonsets|deployments|replicasets|pods`
)

// The first pattern that matches decides.
var patterns = []pattern{
	{MustGather, aLog, at(`namespaces/{ns}/pods/{pod}/{container}/[^/]+/logs/(?:current|(?P<previous>previous))(?:\.insecure)?\.log`)},
	{MustGather, someObjects, at(`namespaces/{ns}/(?P<plural>pods)/[^/]+/[^/]+` + extension)},
	{MustGather, aList, at(`cluster-scoped-resources/{group}/{plural}` + extension)},
	{MustGather, someObjects, at(`cluster-scoped-resources/{group}/{plural}/[^/]+` + extension)},
	{MustGather, aList, at(`namespaces/{ns}/{group}/{plural}` + extension)},
	{MustGather, someObjects, at(`namespaces/{ns}/{group}/{plural}/[^/]+` + extension)},
	{MustGather, someObjects, at(`namespaces/[^/]+/[^/]+` + extension)},
	{MustGather, aList, at(`web_hooks/{plural}` + extension)},
	{MustGather, aNote, at(`etcd_info/{note}`)},
	{MustGather, aNote, at(`(?P<note>timestamp|version\.json|` + regexp.QuoteMeta(summaryFile) + `)`)},

	{SupportBundle, aLog, at(`cluster-resources/pods/logs/{ns}/{pod}/{container}(?P<previous>-previous)?\.log`)},
	{SupportBundle, aNote, at(`cluster-info/(?P<note>cluster_version\.json)`)},
	{SupportBundle, aNote, at(`cluster-resources/(?P<note>resources\.json|groups\.json|(?:[^/]+/)?[^/]+-errors\.json)`)},
	{SupportBundle, aList, at(`cluster-resources/custom-resources/(?P<plural>[^./]+)\.{group}(?:/{ns})?` + extension)},
	{SupportBundle, aList, at(`cluster-resources/{plural}(?:/{ns})?\.json`)},

	{Dump, aList, at(`(?P<plural>nodes)` + extension)},
	{Dump, aList, at(`{ns}/(?P<plural>` + dumpLists + `)` + extension)},
	{Dump, podLogs, at(`[^/]+/[^/]+/logs\.txt`)},
}

// plurals has the names that are not the API's own once their hyphens are gone. An empty name marks files that hold no objects.
var plurals = map[string]string{
	"ingress": "ingresses", "networkpolicy": "networkpolicies", "resourcequota": "resourcequotas",
	"pvcs": "persistentvolumeclaims", "pvs": "persistentvolumes", "authcanilist": "", "imagepullsecrets": "",
}

func locate(name string) (p place, known bool) {
	for _, candidate := range patterns {
		match := candidate.path.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		part := func(name string) string {
			if i := candidate.path.SubexpIndex(name); i >= 0 {
				return match[i]
			}
			return ""
		}
		p = place{layout: candidate.layout, content: candidate.content, namespace: part("ns"), note: part("note")}
		p.log = LogName{part("ns"), part("pod"), part("container"), part("previous") != ""}
		p.resource = schema.GroupResource{Group: part("group"), Resource: part("plural")}
		switch p.resource.Group {
		case "core":
			p.resource.Group = ""
		case "":
			plural := strings.ToLower(strings.ReplaceAll(p.resource.Resource, "-", ""))
			if proper, differs := plurals[plural]; differs && proper == "" {
				return p, false
			} else if differs {
				plural = proper
			}
			p.resource = schema.GroupResource{Group: builtIn()[plural].Group, Resource: plural}
		}
		return p, true
	}
	return p, false
}
