// Package strictyaml decodes a YAML file into a struct with json tags, and
// reports a mistake with its file, its line and the nearest valid key.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// The limits are far above real use.
const (
	// MaxBytes is the size of a file.
	MaxBytes = 1 << 20
	// maxValues and maxText bound what aliases can expand to.
	maxValues = 100_000
	maxText   = 8 * MaxBytes
	maxDepth  = 50
)

// Place is where a value was written. A struct that embeds it has it filled in.
type Place struct {
	File string
	Line int
}

func (p *Place) setPlace(at Place) { *p = at }

// Errorf is an error that begins with the place.
func (p Place) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, fmt.Errorf(format, args...))
}

// Placed is a text that keeps its line, since it can be checked only once the whole file has been read.
type Placed struct {
	Place
	Text string
}

// UnmarshalText takes it as it is.
func (p *Placed) UnmarshalText(data []byte) error {
	p.Text = string(data)
	return nil
}

// Load fills the struct that into points to. Each struct or list that has a Validate method is checked by it.
func Load[T any](path string, into *T) error {
	data, err := text.ReadFile(path, MaxBytes)
	if err != nil {
		return err
	}
	return Decode(path, data, into)
}

// Decode is Load for a file that has been read.
func Decode[T any](path string, data []byte, into *T) error {
	return DecodeEdited(path, data, into, func(*yaml.Node) {})
}

// DecodeEdited lets the caller change the document first. By then its size and depth have been checked.
func DecodeEdited[T any](path string, data []byte, into *T, edit func(root *yaml.Node)) error {
	d := decoder{path: path}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := documents.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return fmt.Errorf("%s:1: the file is empty", path)
		case errors.Is(err, io.EOF):
			if line, err := new(Expansion).count(root, false, maxDepth); err != nil {
				return Place{path, line}.Errorf("%w", err)
			}
			edit(root)
			return d.decode(root, reflect.ValueOf(into).Elem())
		case err != nil:
			return syntaxError(path, data, err)
		case doc.Content[0].Tag == "!!null":
			// A stray separator.
		case root != nil:
			return d.errorAt(doc.Content[0], "expected one document, and this is a second")
		default:
			root = doc.Content[0]
		}
	}
}

// invisible is what breaks YAML and cannot be seen in an editor.
var invisible = regexp.MustCompile(`(?m)^ *\t|\x{a0}`)

func syntaxError(path string, data []byte, err error) error {
	// The parser leaves out the number of the first line.
	message, numbered := strings.CutPrefix(err.Error(), "yaml: line ")
	if !numbered {
		message = "1: " + strings.TrimPrefix(message, "yaml: ")
	}
	if at := invisible.FindIndex(data); at != nil {
		message += fmt.Sprintf(" (line %d has a tab or a no-break space)", 1+bytes.Count(data[:at[0]], []byte("\n")))
	}
	return fmt.Errorf("%s:%s", path, message)
}
