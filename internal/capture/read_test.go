package capture

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type tree map[string]string

func (files tree) folder(t testing.TB) string {
	dir := t.TempDir()
	for name, content := range files {
		NewWithT(t).Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)).To(Succeed())
		NewWithT(t).Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
	}
	return dir
}

func (files tree) tar(more ...*tar.Header) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name]))})
		_, _ = archive.Write([]byte(files[name]))
	}
	for _, header := range more {
		_ = archive.WriteHeader(header)
	}
	_ = archive.Close()
	return out.Bytes()
}

func (files tree) zip() []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, content := range files {
		w, _ := archive.Create(name)
		_, _ = w.Write([]byte(content))
	}
	_ = archive.Close()
	return out.Bytes()
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func saved(t testing.TB, data []byte) string {
	return filepath.Join(tree{"saved": string(data)}.folder(t), "saved")
}

func mustRead(t testing.TB, source string) *Capture {
	t.Helper()
	c, err := Read(t.Context(), source, Options{Logs: true})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return c
}

func names(c *Capture) (all []string) {
	for _, kind := range c.Kinds() {
		for _, o := range c.List(kind) {
			all = append(all, o.String())
		}
	}
	return all
}

func logOf(c *Capture, name LogName) string {
	log, _ := c.Log(name)
	return log
}

func yamlPod(name, more string) string {
	return "- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: " + name + "\n    namespace: shop\n" + more
}

func yamlList(kind string, items ...string) string {
	return "---\napiVersion: v1\nitems:\n" + strings.Join(items, "") + "kind: " + kind + "List\nmetadata:\n  resourceVersion: \"9\"\n"
}

// jsonList has items without a kind, as older tools write them.
func jsonList(kind string, metadata ...string) string {
	items := make([]string, len(metadata))
	for i, m := range metadata {
		items[i] = "    {\n      \"metadata\": {" + m + "}\n    }"
	}
	return fmt.Sprintf("{\n  \"kind\": \"%sList\",\n  \"apiVersion\": \"v1\",\n  \"items\": [\n%s\n  ]\n}\n", kind, strings.Join(items, ",\n"))
}

var budgets = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}

var mustGather = tree{
	"mg/timestamp":                            "2024-05-01 12:00:00.5 +0200 CEST m=+2.0\n2024-05-01 12:03:00 +0200 CEST m=+182.0\n",
	"mg/image/namespaces/shop/shop.yaml":      "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n",
	"mg/image/etcd_info/member_list.json":     `{"members":[{"ID":14993985236314115627,"name":"master-0"}]}`,
	"mg/image/monitoring/x/events.json":       "not objects",
	"mg/image/namespaces/shop/core/pods.yaml": yamlList("Pod", yamlPod("a", "    resourceVersion: \"4\"\n"), yamlPod("b", "")),
	"mg/image/namespaces/shop/pods/a/a.yaml": "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  namespace: shop\n" +
		"  resourceVersion: \"12\"\n  labels: {newer: \"yes\"}\n",
	"mg/image/namespaces/shop/pods/a/web/web/logs/current.log":           "now\n",
	"mg/image/namespaces/shop/pods/a/web/web/logs/previous.log":          "before\n",
	"mg/image/namespaces/shop/pods/a/web/web/logs/previous.insecure.log": "",
	"mg/image/namespaces/shop/policy/poddisruptionbudgets.yaml":          "apiVersion: policy/v1beta1\nitems: []\nkind: PodDisruptionBudgetList\n",
	"mg/image/cluster-scoped-resources/core/nodes/n.yaml": "apiVersion: v1\nkind: Node\nmetadata: {name: node}\n" +
		"status: {nodeInfo: {kubeletVersion: v1.29.3}}\n",
}

func TestMustGatherInEachContainer(t *testing.T) {
	for name, source := range map[string]string{
		"folder": mustGather.folder(t), "tar": saved(t, mustGather.tar()),
		"tar.gz": saved(t, gzipped(mustGather.tar())), "zip": saved(t, mustGather.zip()),
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), mustRead(t, source)
			g.Expect(c.Problems).To(BeEmpty())
			g.Expect(c.Layout).To(Equal(MustGather))
			g.Expect(names(c)).To(Equal([]string{"Namespace shop", "Node node", "Pod shop/a", "Pod shop/b"}))
			g.Expect(c.Get(Pods, "shop", "a").Labels).To(HaveKey("newer"))
			g.Expect(c.Version).To(Equal("v1.29.3"))
			g.Expect(c.Ended).To(Equal(time.Date(2024, 5, 1, 10, 3, 0, 0, time.UTC)))
			g.Expect(c.Etcd.Members.Members[0].Name).To(Equal("master-0"))
			g.Expect(logOf(c, LogName{"shop", "a", "web", true})).To(Equal("before\n"))
			g.Expect(c.Covers(budgets, "shop")).To(BeTrue())
			g.Expect(c.Resources[budgets].Version).To(Equal("v1"))
			g.Expect([]bool{c.Covers(Pods, "other"), c.Covers(Pods, ""), c.Covers(Nodes, "")}).To(HaveEach(BeFalse()))
		})
	}
}

func TestSupportBundle(t *testing.T) {
	g := NewWithT(t)
	c := mustRead(t, tree{
		"b/cluster-info/cluster_version.json":           `{"string": "v1.24.4+k3s1"}`,
		"b/cluster-resources/namespaces.json":           jsonList("Namespace", `"name": "shop", "creationTimestamp": "2024-05-01T10:00:00Z"`),
		"b/cluster-resources/pods/shop.json":            jsonList("Pod", `"name": "a", "namespace": "shop"`),
		"b/cluster-resources/resource-quotas/shop.json": `[{"metadata": {"name": "q", "namespace": "shop"}}]`,
		"b/cluster-resources/clusterRoleBindings.json":  `{"metadata": {}, "items": null}`,
		"b/cluster-resources/auth-cani-list/shop.json":  `[{"verbs": ["*"]}]`,
		"b/cluster-resources/pods-errors.json":          `{"x": "forbidden"}`,
		"b/cluster-resources/custom-resources/disks.example.com/shop.yaml": "- apiVersion: example.com/v1\n  kind: Disk\n" +
			"  metadata:\n    name: d\n    namespace: shop\n  ip: ***HIDDEN***\n",
		"b/cluster-resources/pods/logs/shop/a/web-previous.log": "before\n",
	}.folder(t))
	g.Expect(c.Problems).To(BeEmpty())
	g.Expect(names(c)).To(Equal([]string{"Namespace shop", "Pod shop/a", "ResourceQuota shop/q", "Disk shop/d"}))
	g.Expect(string(c.List(schema.GroupKind{Group: "example.com", Kind: "Disk"})[0].JSON)).To(ContainSubstring(`"ip":"***HIDDEN***"`))
	g.Expect(c.Version).To(Equal("v1.24.4+k3s1"))
	g.Expect(c.Ended).To(Equal(time.Date(2024, 5, 1, 10, 0, 0, 0, time.UTC)))
	g.Expect([]bool{c.Covers(Pods, "shop"), c.Covers(Pods, "")}).To(Equal([]bool{true, false}))
	g.Expect(c.Covers(schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}, "")).To(BeTrue())
	g.Expect(c.Covers(budgets, "shop")).To(BeFalse())
	g.Expect(logOf(c, LogName{"shop", "a", "web", true})).To(Equal("before\n"))
}

func TestASupportBundleOfEveryNamespaceCoversTheCluster(t *testing.T) {
	files := tree{}
	var namespaces []string
	for _, name := range []string{"default", "kube-public", "kube-system"} {
		namespaces = append(namespaces, fmt.Sprintf(`"name": %q`, name))
		files["b/cluster-resources/pods/"+name+".json"] = jsonList("Pod")
	}
	files["b/cluster-resources/namespaces.json"] = jsonList("Namespace", namespaces...)
	NewWithT(t).Expect(mustRead(t, files.folder(t)).Covers(Pods, "")).To(BeTrue())
}

const dumpLog = "==== START logs for container web of pod shop/a ====\n{\n}\nlast==== END logs for container web of pod shop/a ====\n"

var dump = jsonList("Node", `"name": "n"`) + jsonList("Service") + jsonList("Pod", `"name": "a", "namespace": "shop"`) + dumpLog

func TestClusterInfoDump(t *testing.T) {
	inYAML := yamlList("Node", "- metadata: {name: \"n\"}\n") + yamlList("Pod", yamlPod("a", "")) + dumpLog
	for name, source := range map[string]string{
		"output": saved(t, []byte(dump)), "gzip": saved(t, gzipped([]byte(dump))), "yaml": saved(t, []byte(inYAML)),
		"folder": tree{
			"nodes.json": jsonList("Node", `"name": "n"`), "shop/services.json": jsonList("Service"),
			"shop/pods.json": jsonList("Pod", `"name": "a", "namespace": "shop"`), "shop/a/logs.txt": dumpLog,
		}.folder(t),
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), mustRead(t, source)
			g.Expect(c.Problems).To(BeEmpty())
			g.Expect(c.Layout).To(Equal(Dump))
			g.Expect(names(c)).To(Equal([]string{"Node n", "Pod shop/a"}))
			g.Expect(logOf(c, LogName{"shop", "a", "web", false})).To(Equal("{\n}\nlast"))
			g.Expect([]bool{c.Covers(Nodes, ""), c.Covers(schema.GroupKind{Kind: "Service"}, "shop")}).To(HaveEach(BeTrue()))
			g.Expect(c.Covers(Pods, "")).To(BeFalse())
		})
	}
}

func TestABadObjectLosesNoOther(t *testing.T) {
	const inYAML, inJSON = "namespaces/shop/core/pods.yaml", "cluster-resources/pods/shop.json"
	good := func(name string) string { return `"name": "` + name + `", "namespace": "shop"` }
	bomb := "  a: &a " + strings.Repeat("x", 1<<20) + "\n  b: [" + strings.Repeat("*a,", 1000) + "]\n"
	for name, c := range map[string]struct {
		file, content, problem string
		covered                bool
	}{
		"YAML syntax": {inYAML, yamlList("Pod", yamlPod("a", ""), yamlPod("x", "{[: \"\n"), yamlPod("b", "")), "pods.yaml:9: an object", true},
		"wrong type": {inYAML, yamlList("Pod", yamlPod("a", ""), yamlPod("x", "  spec: 3\n"), yamlPod("b", "")), "Pod shop/x does not parse",
			true},
		"aliases":     {inYAML, yamlList("Pod", yamlPod("a", ""), yamlPod("x", bomb), yamlPod("b", "")), "aliases expand", true},
		"bad name":    {inYAML, yamlList("Pod", yamlPod("a", ""), yamlPod("../x", ""), yamlPod("b", "")), "no object can have this name", true},
		"JSON syntax": {inJSON, jsonList("Pod", good("a"), `"name": {{"`, good("b")), "shop.json:8: an object does not parse", true},
		"YAML cut":    {inYAML, "apiVersion: v1\nitems:\n" + yamlPod("a", "") + yamlPod("b", "") + yamlPod("x", ""), "cut short", false},
		"JSON cut":    {inJSON, strings.TrimSuffix(jsonList("Pod", good("a"), good("b")), "  ]\n}\n"), "the file does not parse", false},
	} {
		t.Run(name, func(t *testing.T) {
			g, read := NewWithT(t), mustRead(t, tree{c.file: c.content}.folder(t))
			g.Expect(names(read)).To(Equal([]string{"Pod shop/a", "Pod shop/b"}))
			g.Expect(read.Problems).To(HaveLen(1))
			g.Expect(read.Problems[0].String()).To(And(ContainSubstring(c.file), ContainSubstring(c.problem)))
			g.Expect(read.Covers(Pods, "shop")).To(Equal(c.covered))
		})
	}
}

func TestBadCapturesAreRefused(t *testing.T) {
	whole, packed, zipped := mustGather.tar(), gzipped(mustGather.tar()), mustGather.zip()
	system := func(uid string) string { return jsonList("Namespace", `"name": "kube-system", "uid": "`+uid+`"`) }
	for name, c := range map[string]struct{ source, want string }{
		"missing":            {filepath.Join(t.TempDir(), "none"), "no such file"},
		"empty file":         {saved(t, nil), "it is empty"},
		"empty folder":       {t.TempDir(), "it is empty"},
		"empty archive":      {saved(t, gzipped(tree{}.tar())), "it is empty"},
		"text":               {saved(t, []byte("hello")), "it is not a relapse capture"},
		"a manifest":         {saved(t, []byte("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n")), "it is not a relapse capture"},
		"other files":        {tree{"README": "x"}.folder(t), "it is not a relapse capture"},
		"nested":             {saved(t, tree{"mg.tar.gz": "x"}.zip()), "it holds the archive mg.tar.gz"},
		"cut between files":  {saved(t, whole[:len(whole)-1024]), "cut short"},
		"cut in a file":      {saved(t, whole[:530]), "cut short"},
		"cut gzip":           {saved(t, packed[:len(packed)/2]), "cut short"},
		"cut gzip's trailer": {saved(t, packed[:len(packed)-3]), "cut short"},
		"cut xz":             {saved(t, []byte("\xfd7zXZ\x00\x00")), "cut short"},
		"cut zip":            {saved(t, zipped[:len(zipped)/2]), "cut short"},
		"dump cut in a log":  {saved(t, []byte(dump[:len(dump)-30])), "cut short"},
		"dump cut in a list": {saved(t, []byte(dump[:len(dump)-len(dumpLog)-20])), "cut short"},
		"only bad objects":   {tree{"namespaces/a/core/pods.yaml": "\x00\x01"}.folder(t), "pods.yaml"},
		"two clusters": {
			tree{"a/cluster-resources/namespaces.json": system("1"), "b/cluster-resources/namespaces.json": system("2")}.folder(t), "two clusters",
		},
		"huge objects": {saved(t, tree{}.tar(&tar.Header{Name: "namespaces/a/core/pods.yaml", Size: 2 << 30})), "pods.yaml is larger than 1 GiB"},
		"huge in all":  {saved(t, tree{}.tar(&tar.Header{Name: "x.log", Size: 1 << 40})), "more than 100 GiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Read(t.Context(), c.source, Options{})
			NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(c.source), ContainSubstring(c.want))))
		})
	}
}

func TestNothingOutsideIsRead(t *testing.T) {
	g := NewWithT(t)
	const name = "namespaces/other/core/pods.yaml"
	pods := yamlList("Pod", yamlPod("outside", ""))
	outside, inside := tree{name: pods}.folder(t), mustGather.folder(t)
	g.Expect(os.Symlink(outside, filepath.Join(inside, "folder"))).To(Succeed())
	g.Expect(os.Symlink(filepath.Join(outside, name), filepath.Join(inside, "mg/image/namespaces/shop/core/services.yaml"))).To(Succeed())
	g.Expect(mustRead(t, inside).Get(Pods, "shop", "outside")).To(BeNil())

	files := maps.Clone(mustGather)
	files["../"+name] = pods
	c := mustRead(t, saved(t, files.tar(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: filepath.Join(outside, name)})))
	g.Expect(c.Get(Pods, "shop", "outside")).To(BeNil())
	g.Expect(fmt.Sprint(c.Problems)).To(ContainSubstring("leads outside"))
}

func TestASecretKeepsOnlyCertificates(t *testing.T) {
	g := NewWithT(t)
	const certificate = "-----BEGIN CERTIFICATE-----\n"
	c := mustRead(t, tree{"namespaces/shop/core/secrets/s.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: shop}\n" +
		"data: {password: c2VjcmV0, tls.crt: " + base64.StdEncoding.EncodeToString([]byte(certificate)) + "}\n"}.folder(t))
	var secret corev1.Secret
	g.Expect(c.Get(Secrets, "shop", "s").Decode(&secret)).To(Succeed())
	g.Expect(secret.Data).To(Equal(map[string][]byte{"password": {}, "tls.crt": []byte(certificate)}))
}

func TestLogsStayWithinTheirBudget(t *testing.T) {
	g, logs := NewWithT(t), newTails()
	log := strings.Repeat("a line of a log\n", 10_000) + "the end\n"
	for i := range 3000 {
		g.Expect(logs.read(LogName{Pod: fmt.Sprint(i)}, strings.NewReader(log), int64(len(log)))).To(Succeed())
	}
	total := 0
	for _, tail := range logs.byName {
		g.Expect(strings.HasPrefix(tail, "a line") && strings.HasSuffix(tail, "the end\n")).To(BeTrue())
		total += len(tail)
	}
	g.Expect(total).To(BeNumerically("<=", mostLogBytes))
}
