// Package journal is heal's memory and its lock. Both are kept on this machine and in the
// cluster: the first works when the API server is down, and the second when another machine heals.
package journal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// Schema is the version of the journal.
const Schema = 1

// Name is that of the Lease and the ConfigMap, both in kube-system.
const Name = "relapse-heal"

const (
	fileName    = "journal.json"
	keptEntries = 200
	// clusterLimit keeps a struggling API server from holding up a repair that does not need it.
	clusterLimit = 5 * time.Second
)

// Journal is what heal has done, and has yet to do.
type Journal struct {
	Schema int `json:"schema"`
	// Sequence grows with each write, so the higher of two copies is the later.
	Sequence int       `json:"sequence"`
	Open     *Progress `json:"open,omitempty"`
	// Waiting has the plans that stopped unfinished before Open began, and any that another machine left open meanwhile.
	Waiting []*Progress `json:"waiting,omitempty"`
	// Closed is when the last plan that has ended began.
	Closed  time.Time `json:"closed,omitzero"`
	Repairs []Repair  `json:"repairs,omitempty"`
	Entries []Entry   `json:"entries,omitempty"`
}

// Progress is a plan that has begun and not ended.
type Progress struct {
	Plan  plan.Diagnosis `json:"plan"`
	Began time.Time      `json:"began"`
	// Step is the index of the last step that was begun. It may or may not have taken effect.
	Step int `json:"step"`
	// Failed says that it has failed once already.
	Failed bool `json:"failed,omitempty"`
	// Undoing says that its temporary changes were being taken back.
	Undoing bool `json:"undoing,omitempty"`
	// Unshared says that the cluster's copy has never had it, so no other machine can have finished it.
	Unshared bool `json:"unshared,omitempty"`
}

// Repair is a finding whose remedy was applied.
type Repair struct {
	Cause   format.Cause `json:"cause"`
	Subject string       `json:"subject"`
	At      time.Time    `json:"at"`
}

// Entry is a line for people.
type Entry struct {
	At   time.Time `json:"at"`
	What string    `json:"what"`
}

// Unfinished lists the plans that have begun and not ended. The one that was last at work comes first.
func (j *Journal) Unfinished() []*Progress {
	if j.Open == nil {
		return nil
	}
	return append([]*Progress{j.Open}, j.Waiting...)
}

// Begin makes a plan the open one. Any other that was open waits.
func (j *Journal) Begin(p *Progress) {
	j.Waiting = slices.DeleteFunc(j.Unfinished(), func(other *Progress) bool { return other == p })
	j.Open = p
}

// End closes the open plan, and opens one that waits.
func (j *Journal) End() {
	j.Closed, j.Open = j.Open.Began, nil
	if len(j.Waiting) > 0 {
		j.Open, j.Waiting = j.Waiting[0], j.Waiting[1:]
	}
}

// markShared notes that the cluster's copy has every unfinished plan, and reports whether that is news.
func (j *Journal) markShared() (news bool) {
	for _, p := range j.Unfinished() {
		news = news || p.Unshared
		p.Unshared = false
	}
	return news
}

func (p *Progress) whole() bool {
	if p == nil || len(p.Plan.Findings) == 0 || p.Step < 0 || p.Step >= len(p.Plan.Steps) {
		return false
	}
	return !slices.ContainsFunc(p.Plan.Steps, func(s plan.Step) bool { return s.Action.Action == nil })
}

// Store is where one platform's journal is.
type Store struct {
	Journal
	// Dir is the platform's folder on this machine.
	Dir string
	// Warn is told when the cluster's copy cannot be kept.
	Warn func(string)
	// Unread is why Load could not read the cluster's copy, which must then not be overwritten.
	Unread error
	// Damaged says what is wrong with each copy that Load found and could not understand. Lost is true if there was no other.
	Damaged []error
	Lost    bool

	systems *access.Systems
	// remains are the damaged copies, which are saved before they are overwritten.
	remains [][]byte
	// shared is true while the cluster holds our lock.
	shared bool
}

// Open touches nothing yet.
func Open(systems *access.Systems, warn func(string)) *Store {
	root := cmp.Or(systems.StateDir, defaultStateDir())
	s := &Store{systems: systems, Warn: warn}
	if root != "" {
		s.Dir = filepath.Join(root, fmt.Sprintf("%.6x", sha256.Sum256([]byte(systems.Address()))))
	}
	return s
}

func defaultStateDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "relapse")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "relapse")
}

func sharedMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: Name}
}

func (s *Store) inCluster(ctx context.Context, call func(context.Context, client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, clusterLimit)
	defer cancel()
	// Unlike a first request for a kind, which asks for discovery too, a ping ends with its context.
	if err := s.systems.Ping(ctx); err != nil {
		return err
	}
	return call(ctx, s.systems.Kube)
}

// Note adds an entry, and writes the journal as it now is. The lock must be held.
func (s *Store) Note(ctx context.Context, what string) error {
	s.Schema, s.Sequence = Schema, s.Sequence+1
	s.Entries = append(s.Entries[max(len(s.Entries)-keptEntries, 0):], Entry{time.Now().UTC(), s.systems.Redact(what)})
	s.Repairs = s.Repairs[max(len(s.Repairs)-keptEntries, 0):]
	for i, damaged := range s.remains {
		if err := s.Save(fmt.Sprintf("damaged-journal-%d.json", i+1), bytes.NewReader(damaged)); err != nil {
			return fmt.Errorf("saving the damaged journal: %w", err)
		}
	}
	s.remains = nil
	if err := s.writeLocal(); err != nil {
		return err
	}
	if !s.shared || s.Unread != nil {
		return nil
	}
	if err := s.writeShared(context.WithoutCancel(ctx)); err != nil {
		s.Warn("only this machine's journal has that step: " + err.Error())
		return nil
	}
	if s.markShared() {
		return s.writeLocal()
	}
	return nil
}

func (s *Store) writeLocal() error {
	data, err := json.MarshalIndent(s.Journal, "", "  ")
	if err != nil {
		return fmt.Errorf("encoding the journal: %w", err)
	}
	return renameio.WriteFile(filepath.Join(s.Dir, fileName), data, 0o600, renameio.WithTempDir(s.Dir))
}

func (s *Store) writeShared(ctx context.Context) error {
	data, err := json.MarshalIndent(s.Journal, "", "  ")
	if err != nil {
		return fmt.Errorf("encoding the journal: %w", err)
	}
	return s.inCluster(ctx, func(ctx context.Context, c client.Client) error {
		configMap := &corev1.ConfigMap{ObjectMeta: sharedMeta(), Data: map[string]string{fileName: string(data)}}
		err := c.Update(ctx, configMap)
		if apierrors.IsNotFound(err) {
			return c.Create(ctx, configMap)
		}
		return err
	})
}

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

// SavedDir has the objects that were saved, each named after the journal's sequence at the time.
func (s *Store) SavedDir() string { return filepath.Join(s.Dir, "saved") }

// Save keeps something as it is before a change. It leaves no file unless the whole content was written.
func (s *Store) Save(name string, content io.WriterTo) error {
	extension := filepath.Ext(name)
	name = unsafeInName.ReplaceAllString(strings.TrimSuffix(name, extension), "_")
	path := filepath.Join(s.SavedDir(), fmt.Sprintf("%05d-%.200s%s", s.Sequence, name, extension))
	if err := os.MkdirAll(s.SavedDir(), 0o700); err != nil {
		return fmt.Errorf("saving %s: %w", name, err)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(s.SavedDir()), renameio.WithPermissions(0o600))
	if err != nil {
		return fmt.Errorf("saving %s: %w", name, err)
	}
	defer file.Cleanup() //nolint:errcheck // The error that led here says more.
	if _, err := content.WriteTo(file); err != nil {
		return fmt.Errorf("saving %s: %w", name, err)
	}
	return file.CloseAtomicallyReplace()
}
