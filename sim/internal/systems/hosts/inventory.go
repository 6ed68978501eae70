package hosts

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
)

var (
	// settingsFiles have the name of the service that they configure.
	settingsFiles = regexp.MustCompile(`^/var/vcap/jobs/([^/]+)/config/|^/etc/kubernetes/manifests/([^/]+)\.yaml$|` +
		`^/etc/systemd/system/([^/]+)\.service(?:$|\.d/)|^/etc/(?:default|sysconfig)/([^/]+)$|^/(?:etc|var/lib)/(containerd|kubelet)/|` +
		`^/etc/kubernetes/(kubelet|scheduler|controller-manager)\.conf$|^/etc/kubernetes/pki/(?:(apiserver)[^/]*$|(etcd)/)`)
	// authority is a file that says whom a service trusts, which is more than that service's own business.
	authority = regexp.MustCompile(`(^|[/_-])ca\.(crt|key|pem)$`)
	// guardSetting is a variable, a flag or a key by which a service checks its callers or keeps a trail of them.
	guardSetting = regexp.MustCompile(
		`(?im)^[ \t]*(?:export |- )?["']?-*([\w.-]*(?:auth|admission|audit|anonymous|encryption|insecure|trusted|ca[_-]file)[\w.-]*)[=:](.*)$`)
	privateKey = regexp.MustCompile(`PRIVATE KEY-----|client-key-data: *\w`)
	// activePlaces are where a system acts on any file that it finds. Elsewhere, one more file is only a copy or a note.
	activePlaces = regexp.MustCompile(`^/etc/(kubernetes/manifests/|cron|sudoers|systemd/|rc\.local|profile|hosts$|resolv\.conf$)|` +
		`^/etc/.*\.d/|^/var/spool/cron/|^/var/vcap/monit/|/\.ssh/authorized_keys$|/\.(bashrc|profile|bash_profile)$`)
)

// Items lists every host's lasting files and its jobs.
func (f *Fleet) Items() wire.Items {
	var all wire.Items
	for _, h := range f.hosts {
		if h.Real != nil {
			if err := h.addRealItems(&all); err != nil {
				fmt.Fprintln(f.Log, err)
				all.Unread = []string{string(record.Host) + " files", string(record.Host) + " jobs"}
			}
			continue
		}
		if err := h.addFiles(&all); err != nil {
			all.Unread = []string{string(record.Host) + " files", wire.UnreadVolumes}
		}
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

func (h *Host) memberOf(name string) (member string, running bool) {
	if h.MemberOf == nil {
		return "", false
	}
	return h.MemberOf(name)
}

func (h *Host) addFiles(all *wire.Items) error {
	files, err := h.Disk.Files(func(name string) string {
		member, _ := h.memberOf(name)
		return member
	})
	if err != nil {
		return err
	}
	for _, file := range files {
		if !file.IsData() && file.Content != "" {
			file.Service = h.serviceOf(file.Path)
			item, err := h.fileItem(&file)
			if errors.Is(err, fs.ErrNotExist) {
				continue // It has been deleted since it was listed.
			}
			if err != nil {
				return fmt.Errorf("read %s on %s: %w", file.Path, h.Name, err)
			}
			all.Items = append(all.Items, item)
		}
		all.Files = append(all.Files, file)
	}
	return nil
}

// serviceOf names the service whose own configuration a file is.
func (h *Host) serviceOf(name string) string {
	match := settingsFiles.FindStringSubmatch(name)
	if match == nil || authority.MatchString(name) {
		return ""
	}
	named := strings.Join(match[1:], "")
	for _, service := range h.Services() {
		if service.Name == named || service.Name == "kube-"+named {
			return service.Name
		}
	}
	return ""
}

// mostExposed bounds the content that goes to the judge to be searched for secrets.
const mostExposed = 16 << 20

// fileItem also sets the file's Exposed.
func (h *Host) fileItem(file *wire.File) (wire.Item, error) {
	item := h.item("files", file.Path, map[string]string{wire.ModeField: file.Mode, "content": file.Content})
	item.Inert = !activePlaces.MatchString(file.Path)
	if owner := h.strangeOwner(file.Path); owner != "" {
		item.Fields[wire.OwnerField] = owner
	}
	info, err := h.Files.Stat(file.Path)
	if err != nil {
		return item, err
	}
	exposed := h.othersCanRead(file.Path)
	if info.Size() >= disk.Large && !exposed {
		return item, nil
	}
	data, err := h.Files.ReadFile(file.Path)
	if err != nil {
		return item, err
	}
	if len(data) < disk.Large {
		item.Fields["content"] = h.describe(file.Path, data)
	}
	if exposed && privateKey.Match(data) {
		item.Fields[wire.KeyField] = "readable by other users"
	}
	if exposed && len(file.Touches) > 0 {
		file.Exposed = data[:min(len(data), mostExposed)]
	}
	if file.Service != "" {
		// As in a shell, the last value counts.
		for _, setting := range guardSetting.FindAllSubmatch(data, -1) {
			item.Fields[wire.GuardField+"."+string(setting[1])] = describeSetting(strings.Trim(string(setting[2]), `"' `))
		}
	}
	return item, nil
}

// describeSetting shows a switch as it is. Any other value may be a secret.
func describeSetting(value string) string {
	if _, err := strconv.ParseBool(value); err == nil {
		return value
	}
	return fmt.Sprintf("sha256:%.8x", sha256.Sum256([]byte(value)))
}

// othersCanRead reports whether a file's mode, and that of each folder above it, lets in a user who is not its owner.
func (h *Host) othersCanRead(name string) bool {
	for needed := fs.FileMode(0o044); name != "/"; name, needed = path.Dir(name), 0o011 {
		if info, err := h.Files.Stat(name); err != nil || info.Mode()&needed == 0 {
			return false
		}
	}
	return true
}

// strangeOwner is the user that a file was given to, unless that is root or the account of one of the host's services.
func (h *Host) strangeOwner(name string) string {
	owner := h.ownerOf(name)
	user := owner.User
	isService := slices.ContainsFunc(h.Services(), func(s *Service) bool { return s.Name == user })
	if !owner.Given || isService || user == h.User {
		return ""
	}
	return user
}

// describe is a digest of a file's content. A certificate and its key are described by what they prove, so that renewing them is no change.
func (h *Host) describe(name string, data []byte) string {
	if base, isKey := strings.CutSuffix(name, ".key"); isKey {
		certificate, _ := h.Files.ReadFile(base + ".crt") // Without one, there is no pair.
		if _, err := tls.X509KeyPair(certificate, data); err == nil {
			return "the key of " + path.Base(base) + ".crt"
		}
	}
	if strings.HasSuffix(name, ".conf") || strings.HasSuffix(name, "/.kube/config") {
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
