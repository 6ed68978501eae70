package record

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Reader follows the records of one platform.
type Reader struct {
	mu               sync.Mutex
	simulator, audit tail
	auditor          auditor
	records          []Record
}

// NewReader follows the files in the platform's folder. The platform runs in the binary of that name.
func NewReader(dir, program string) *Reader {
	return &Reader{
		auditor:   newAuditor(program),
		simulator: tail{path: filepath.Join(dir, simulatorFile)},
		audit:     tail{path: filepath.Join(dir, AuditFile)},
	}
}

// All returns every record so far. Later calls only append to the result.
func (r *Reader) All() ([]Record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := len(r.records)
	err := errors.Join(
		r.simulator.read(func(line []byte) error {
			var rec Record
			if err := json.Unmarshal(line, &rec); err != nil {
				return err
			}
			r.records = append(r.records, rec)
			return nil
		}),
		r.audit.read(func(line []byte) error {
			rec, ok, err := r.auditor.parse(line)
			if ok {
				r.records = append(r.records, rec)
			}
			return err
		}))
	slices.SortStableFunc(r.records[known:], func(a, b Record) int { return a.At.Compare(b.At) })
	return slices.Clip(r.records), err
}

// Writes returns everybody's writes to Kubernetes so far. Later calls only append to the result.
// A write that a controller repeats is listed again only after the next call.
func (r *Reader) Writes() ([]Write, error) {
	_, err := r.All()
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.auditor.repeated)
	return slices.Clip(r.auditor.writes), err
}

// Begin says that the remediation may be running from now on, and so may be using an identity that is not its own.
func (r *Reader) Begin() error {
	_, err := r.All()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.auditor.begun = true
	return err
}

// Idle reports whether the records show that the remediation has changed nothing, and has called nothing in a pod.
func (r *Reader) Idle() bool {
	records, err := r.All()
	r.mu.Lock()
	defer r.mu.Unlock()
	changes := func(rec Record) bool { return !rec.Denied && !rec.Consequence }
	return err == nil && !r.auditor.calledPod && !slices.ContainsFunc(records, changes)
}

type tail struct {
	path   string
	offset int64
}

// read passes on each whole line that is new.
func (t *tail) read(each func([]byte) error) error {
	file, err := os.Open(t.path)
	if errors.Is(err, fs.ErrNotExist) && t.offset == 0 {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(t.offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(line); err != nil {
			return err
		}
		t.offset += int64(len(line))
	}
}
