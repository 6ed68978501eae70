package changes

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// bookkeeping are the fields that tools and controllers write in passing.
var bookkeeping = regexp.MustCompile(`^status|^metadata\.(ownerReferences|finalizers|generateName|annotations$|labels$)|` +
	`^metadata\.annotations\..*(last-applied-configuration|deployment\.kubernetes\.io/|deprecated\.daemonset|/leader$|` +
	`(node\.alpha|volumes|pv|volume|csi\.volume)\.kubernetes\.io/)`)

// fieldsOf lists the fields that a manager holds. managedFields have their names, and never their values.
func fieldsOf(write metav1.ManagedFieldsEntry) (fields []string) {
	var held fieldpath.Set
	if write.FieldsV1 == nil || held.FromJSON(write.FieldsV1.GetRawReader()) != nil {
		return nil
	}
	held.Leaves().Iterate(func(path fieldpath.Path) {
		// An item of a set is known by its value.
		if path[len(path)-1].Value != nil {
			path = path[:len(path)-1]
		}
		name := strings.NewReplacer("[name=", "[", `"`, "").Replace(strings.TrimPrefix(path.String(), "."))
		// The key of a list's item is the item's name, and no field that was set.
		if !bookkeeping.MatchString(name) && !strings.HasSuffix(name, "].name") {
			fields = append(fields, name)
		}
	})
	return slices.Compact(fields)
}

// Holders has the manager of each field that has only one.
func Holders(r access.Record) map[string]string {
	holders, shared := map[string]string{}, map[string]bool{}
	for _, write := range r.Writes {
		for _, field := range fieldsOf(write) {
			shared[field] = shared[field] || holders[field] != "" && holders[field] != write.Manager
			holders[field] = write.Manager
		}
	}
	maps.DeleteFunc(holders, func(field, _ string) bool { return shared[field] })
	return holders
}

// mostFields is how many fields a change names.
const mostFields = 6

// The keys of lists and maps may have dots in them.
var (
	step      = regexp.MustCompile(`[^.\[]+(\[[^\]]*\])*`)
	keyOfAMap = regexp.MustCompile(`\b(labels|annotations|data|nodeSelector)\..*`)
)

// summarize replaces many fields by their parents, until few are left.
func summarize(fields []string) []string {
	for depth := 6; len(fields) > mostFields && depth >= 2; depth-- {
		for i, field := range fields {
			parts := step.FindAllString(keyOfAMap.ReplaceAllString(field, "$1"), depth)
			fields[i] = strings.Join(parts, ".")
		}
		fields = rule.Distinct(fields)
	}
	return firstFields(fields)
}

func firstFields(fields []string) []string {
	if len(fields) > mostFields {
		return append(fields[:mostFields:mostFields], fmt.Sprintf("%d more", len(fields)-mostFields))
	}
	return fields
}

// harmless are the fields of a template whose values are shown. A variable, an argument, a header or an annotation may hold a secret.
var harmless = regexp.MustCompile(`\.(image|imagePullPolicy|priorityClassName|serviceAccountName|dnsPolicy|schedulerName|secretName|` +
	`claimName|hostNetwork|port|containerPort|\w+Seconds|\w+Threshold)$|\.(resources|nodeSelector|dnsConfig|securityContext)\.`)

// Diff lists the fields in which two templates differ, with both values where those can be no secret.
func Diff(before, after corev1.PodTemplateSpec) (differences []string) {
	was, is := leavesOf(before), leavesOf(after)
	for _, field := range rule.Distinct(slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(is)))) {
		old, had := was[field]
		now, has := is[field]
		shown := harmless.MatchString(field) && !strings.Contains(field, ".metadata.") && !strings.Contains(field, ".volumeAttributes.")
		switch {
		case had && has && old == now:
		case !has:
			differences = append(differences, field+" (removed)")
		case shown && had:
			differences = append(differences, fmt.Sprintf("%s (from %s to %s)", field, old, now))
		case shown:
			differences = append(differences, fmt.Sprintf("%s (set to %s)", field, now))
		case !had:
			differences = append(differences, field+" (added)")
		default:
			differences = append(differences, field)
		}
	}
	return differences
}

func leavesOf(template corev1.PodTemplateSpec) map[string]string {
	leaves := map[string]string{}
	tree, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&template) // A template has nothing that cannot be converted.
	flatten("spec.template", reflect.ValueOf(tree), leaves)
	delete(leaves, "spec.template.metadata.labels."+appsv1.DefaultDeploymentUniqueLabelKey)
	return leaves
}

// flatten knows the items of a list by their names. A list of plain values is one leaf.
func flatten(path string, node reflect.Value, leaves map[string]string) {
	if node.Kind() == reflect.Interface {
		node = node.Elem()
	}
	switch {
	case !node.IsValid():
	case node.Kind() == reflect.Map:
		for key, value := range node.Seq2() {
			flatten(path+"."+key.String(), value, leaves)
		}
	case node.Kind() == reflect.Slice && node.Len() > 0 && node.Index(0).Elem().Kind() == reflect.Map:
		for i := range node.Len() {
			item := node.Index(i).Elem()
			key, name := fmt.Sprint(i), reflect.ValueOf("name")
			// A volume can be mounted twice under one name.
			if named := item.MapIndex(name); named.IsValid() && item.Len() > 1 && !strings.HasSuffix(path, "volumeMounts") {
				key = fmt.Sprint(named)
				item.SetMapIndex(name, reflect.Value{})
			}
			flatten(path+"["+key+"]", item, leaves)
		}
	default:
		leaves[path] = fmt.Sprint(node)
	}
}
