// Package jsonfile reads and writes relapse's versioned JSON files. A mistake is reported with its file and line.
package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const maxBytes = 512 << 20

// File is a document whose syntax and version are good.
type File struct {
	path string
	data []byte
}

// Open refuses a file that was written by a later version than newest.
func Open(path string, newest int) (File, error) {
	data, err := text.ReadFile(path, maxBytes)
	if err != nil {
		return File{}, err
	}
	return Parse(path, data, newest)
}

// Parse is Open for a document that is not in a file.
func Parse(name string, data []byte, newest int) (File, error) {
	f := File{name, data}
	if len(bytes.TrimSpace(data)) == 0 {
		return f, f.errorAt(0, errors.New("the file is empty"))
	}
	var head struct{ Schema int }
	switch err := Decode(f, &head); {
	case err != nil:
		return f, err
	case head.Schema > newest:
		tooNew := fmt.Errorf("schema %d is newer than this relapse, which reads up to %d: upgrade it", head.Schema, newest)
		return f, f.errorAt(bytes.Index(data, []byte(`"schema"`)), tooNew)
	case head.Schema < 1:
		return f, f.errorAt(0, errors.New(`it has no "schema", so relapse did not write it`))
	}
	return f, nil
}

// Errorf is a mistake in the file as a whole.
func (f File) Errorf(message string) error { return f.errorAt(0, errors.New(message)) }

func (f File) errorAt(offset int, err error) error {
	return fmt.Errorf("%s:%d: %w", f.path, 1+bytes.Count(f.data[:min(max(offset, 0), len(f.data))], []byte("\n")), err)
}

func (f File) locate(base int, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		base += int(syntax.Offset) - 1
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		base, err = base+int(mismatch.Offset)-1, fmt.Errorf("%q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	} else if err == nil {
		return nil
	}
	return f.errorAt(base, err)
}

// Decode reads the fields that T declares.
func Decode[T any](f File, into *T) error { return f.locate(0, json.Unmarshal(f.data, into)) }

// Items decodes and validates the elements of a list of the file.
func Items[T interface{ Validate() error }](f File, list []json.RawMessage) ([]T, error) {
	items, offset := make([]T, len(list)), 0
	for i, raw := range list {
		offset += bytes.Index(f.data[offset:], raw)
		err := json.Unmarshal(raw, &items[i])
		if err == nil {
			err = items[i].Validate()
		}
		if err != nil {
			return nil, f.locate(offset, err)
		}
		offset += len(raw)
	}
	return items, nil
}

// Replace writes a file so that it is always either the old one or the new one, whole.
func Replace(path string, data []byte) error {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	return renameio.WriteFile(path, data, 0o644, renameio.WithTempDir(filepath.Dir(path)))
}
