package capture

import (
	"bytes"
	"regexp"
)

// piece is a part of a file.
type piece struct {
	data []byte
	line int
}

// document is one YAML or JSON document. The items of a list are cut apart by their indentation, before any parser sees them.
// They can then be parsed in parallel and in little memory, and an error in one does not lose the others.
type document struct {
	// frame is the document without the items. It is all of a document that is no list, or is not written line by line.
	frame piece
	items []piece
	// bare marks an array with no List around it.
	bare bool
}

var (
	opensItems = regexp.MustCompile(`^(items:|(\t| {1,4})"items": \[)\s*$`)
	listField  = regexp.MustCompile(`^(apiVersion|kind|metadata):`)
)

// split cuts a file into its documents.
func split(data []byte, firstLine int) (documents []document) {
	var (
		d document
		// opener is how a line begins that begins an item. It is known from the first item.
		opener  []byte
		inItems bool
		start   int
	)
	finish := func() {
		if len(d.items) > 0 || len(bytes.TrimSpace(d.frame.data)) > 0 {
			documents = append(documents, d)
		}
		d, opener, inItems = document{}, nil, false
	}
	number, offset := firstLine-1, 0
	for line := range bytes.Lines(data) {
		number, offset = number+1, offset+len(line)
		words := bytes.TrimSpace(line)
		atTop := len(d.frame.data) == 0 && !inItems
		if line[0] == '-' && string(words) == "---" {
			finish()
			continue
		}
		if atTop && (len(words) == 0 || words[0] == '#') {
			continue
		}
		if atTop {
			d.frame.line = number
			d.bare = string(words) == "[" || bytes.HasPrefix(line, []byte("- "))
			inItems = d.bare && words[0] == '-'
		}
		indent := len(line) - len(bytes.TrimLeft(line, " \t"))
		if inItems && opener == nil {
			inItems = string(words) == "{" || bytes.HasPrefix(words, []byte("- "))
			if inItems {
				opener = line[:indent+1]
			}
		}
		switch {
		case inItems && bytes.HasPrefix(line, opener):
			start = offset - len(line)
			d.items = append(d.items, piece{line, number})
		case inItems && !closesItems(line, indent, opener):
			d.items[len(d.items)-1].data = data[start:offset]
		default:
			d.frame.data = append(d.frame.data, line...)
			inItems = opener == nil && (d.bare || len(words) <= len(`"items": [`) && opensItems.Match(line))
		}
	}
	finish()
	return documents
}

func closesItems(line []byte, indent int, opener []byte) bool {
	if opener[len(opener)-1] == '{' {
		return indent < len(opener)-1 && bytes.HasPrefix(line[indent:], []byte("]"))
	}
	return indent == 0 && listField.Match(line)
}
