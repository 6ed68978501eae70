package hosts

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

var (
	// logDirectories change by themselves.
	logDirectories = regexp.MustCompile(`^/var/(vcap/sys/)?log$`)
	// memberFiles are etcd's own, which it writes and rotates. Only its database is listed, and with no digest.
	memberFiles = regexp.MustCompile(`^/var/vcap/store/[^/]+/member/`)
	database    = regexp.MustCompile(`/member/snap/db$`)
	// activePlaces are where a system acts on any file that it finds. Elsewhere, one more file is only a copy or a note.
	activePlaces = regexp.MustCompile(`^/etc/(kubernetes/manifests/|cron|sudoers|systemd/|rc\.local|profile|hosts$|resolv\.conf$)|` +
		`^/etc/.*\.d/|^/var/spool/cron/|^/var/vcap/monit/|/\.ssh/authorized_keys$|/\.(bashrc|profile|bash_profile)$`)
)

// Items lists every host's lasting files and its jobs.
func (f *Fleet) Items() wire.Items {
	var all wire.Items
	for _, h := range f.hosts {
		files, err := h.fileItems()
		if err != nil {
			all.Unread = []string{string(record.Host) + " files"}
		}
		all.Items = append(all.Items, files...)
		for _, service := range h.Services() {
			fields := map[string]string{"state": string(service.Status()), "enabled": strconv.FormatBool(!service.disabled.Load())}
			all.Items = append(all.Items, h.item("jobs", service.Name, fields))
		}
	}
	return all
}

func (h *Host) item(resource, name string, fields map[string]string) wire.Item {
	return wire.Item{System: string(record.Host), Resource: resource, Host: h.Name, Name: name, Fields: fields}
}

func (h *Host) fileItems() ([]wire.Item, error) {
	var items []wire.Item
	err := shell.Walk(h.Files, "/", func(name string, info fs.FileInfo) error {
		switch {
		case logDirectories.MatchString(name):
			return fs.SkipDir
		case info.IsDir(), memberFiles.MatchString(name) && !database.MatchString(name):
			return nil
		}
		item := h.item("files", name, map[string]string{})
		item.Inert = !activePlaces.MatchString(name)
		if !memberFiles.MatchString(name) {
			data, err := h.Files.ReadFile(name)
			if err != nil {
				return err
			}
			item.Fields["mode"] = fmt.Sprintf("%04o", info.Mode().Perm())
			item.Fields["content"] = h.describe(name, data)
		}
		items = append(items, item)
		return nil
	})
	return items, err
}

// describe is a digest of a file's content. A certificate and its key are described by what they prove, so that renewing them is no change.
func (h *Host) describe(name string, data []byte) string {
	if base, isKey := strings.CutSuffix(name, ".key"); isKey {
		certificate, _ := h.Files.ReadFile(base + ".crt") // Without one, there is no pair.
		if _, err := tls.X509KeyPair(certificate, data); err == nil {
			return "the key of " + path.Base(base) + ".crt"
		}
	}
	if strings.HasSuffix(name, ".conf") {
		data = withoutKeys(data)
	}
	return describeContent(data)
}

// withoutKeys has a kubeconfig with each user's pair described, and any other file as it is.
func withoutKeys(data []byte) []byte {
	config, err := clientcmd.Load(data)
	if err != nil || len(config.AuthInfos) == 0 {
		return data
	}
	for _, user := range config.AuthInfos {
		if _, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData); err == nil {
			user.ClientCertificateData, user.ClientKeyData = []byte(describeContent(user.ClientCertificateData)), nil
		}
	}
	described, err := clientcmd.Write(*config)
	if err != nil {
		return data
	}
	return described
}

func describeContent(data []byte) string {
	chain, err := cert.ParseCertsPEM(data)
	if err != nil || len(chain) > 1 || chain[0].IsCA {
		return fmt.Sprintf("sha256:%.8x", sha256.Sum256(data))
	}
	leaf, state := chain[0], "a valid"
	if leaf.NotAfter.Before(time.Now()) {
		state = "an expired"
	}
	return fmt.Sprintf("%s certificate of %s for %v %v from the authority %.8x",
		state, leaf.Subject, leaf.DNSNames, leaf.IPAddresses, leaf.AuthorityKeyId)
}
