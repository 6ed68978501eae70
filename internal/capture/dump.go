package capture

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
)

var (
	logStart = regexp.MustCompile(`^==== START logs for container (\S+) of pod ([^/\s]+)/(\S+) ====`)
	// beginsDump matches the start of a list, in JSON or in YAML.
	beginsDump = regexp.MustCompile(`^\s*(\{|(---\s+)?apiVersion:)`)
)

// readDump reads the standard output of kubectl cluster-info dump: the nodes, and then for each namespace its lists and its logs.
func (r *reader) readDump(name string, stream io.Reader) error {
	// PowerShell saves a command's output as UTF-16.
	lines := bufio.NewReaderSize(transform.NewReader(stream, unicode.BOMOverride(transform.Nop)), 1<<16)
	if head, _ := lines.Peek(64); !beginsDump.Match(head) {
		return errLayout
	}
	h, f := r.dump, file{place: place{layout: Dump, content: aList}, name: name}
	h.layout = Dump
	var (
		pending []byte
		first   int
		last    schema.GroupKind
	)
	flush := func() error {
		for _, d := range split(pending, first) {
			isFirst := r.files == 0
			r.files++
			if last = r.readDocument(h, f, d).GroupKind(); isFirst && last != Nodes {
				return errNotDump(pending)
			}
		}
		size := int64(len(pending))
		pending = nil
		return r.count(name, size)
	}
	err := r.scanLogs(lines, func(line []byte, number int) error {
		if len(pending) == 0 {
			first = number
		}
		pending = append(pending, line...)
		if end := string(bytes.TrimRight(line, "\r\n")); end == "}" || end == "---" || len(pending) > largestFile {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	if last != Pods {
		return errCutShort
	}
	_ = r.parsers.Wait() // They return no error.
	// An empty list does not say which namespace it is of. The dump has every list of each namespace that it has at all.
	namespaces := sets.New[string]()
	for key := range h.objects {
		namespaces.Insert(key.namespace)
	}
	h.lists = []list{{kind: builtIn()["nodes"]}}
	for plural := range strings.SplitSeq(strings.ReplaceAll(dumpLists, "-", ""), "|") {
		for namespace := range namespaces.Delete("") {
			h.lists = append(h.lists, list{place{namespace: namespace}, builtIn()[plural]})
		}
	}
	return nil
}

// errNotDump tells a dump that stops within its first list from a file of another kind.
func errNotDump(start []byte) error {
	if bytes.Contains(start[:min(len(start), 64)], []byte(`"NodeList"`)) {
		return errCutShort
	}
	return errLayout
}

func (r *reader) readPodLogs(name string, stream io.Reader) error {
	err := r.scanLogs(bufio.NewReaderSize(stream, 1<<16), func([]byte, int) error { return nil })
	if errors.Is(err, errCutShort) {
		r.dump.report(Problem{File: name, Err: err})
		return nil
	}
	return err
}

// scanLogs keeps the logs that stand between a dump's markers, and passes on every other line. A long line comes in parts.
func (r *reader) scanLogs(lines *bufio.Reader, other func(line []byte, number int) error) error {
	var (
		name  LogName
		log   *tailbuf.Buffer
		end   []byte
		total int64
	)
	for number := 1; r.ctx.Err() == nil; {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if total += int64(len(line)); total > mostBytes {
			return fmt.Errorf("it unpacks to more than %d GiB", mostBytes>>30)
		}
		switch {
		case log != nil:
			// The marker follows a last line that has no newline without a break.
			before, _, ended := bytes.Cut(line, end)
			if r.Logs {
				_, _ = log.Write(before) // It cannot fail.
			}
			if ended && r.Logs && !strings.HasPrefix(log.String(), "Request log error: ") {
				r.dump.logs.keep(name, log.String())
			}
			if ended {
				log = nil
			}
		case bytes.HasPrefix(line, []byte("====")) && logStart.Match(line):
			match := logStart.FindStringSubmatch(string(line))
			name, log = LogName{Namespace: match[2], Pod: match[3], Container: match[1]}, tailbuf.New(longestTail+1)
			end = []byte(strings.Replace(match[0], "START", "END", 1))
		default:
			if err := other(line, number); err != nil {
				return err
			}
		}
		switch {
		case err == nil:
			number++
		case errors.Is(err, io.EOF) && log != nil:
			return errCutShort
		case errors.Is(err, io.EOF):
			return nil
		}
	}
	return context.Cause(r.ctx)
}
