package bosh

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Table has its headings in the first row. It is printed as https://github.com/cloudfoundry/bosh-cli/tree/main/ui/table would.
type Table [][]string

// Style is how a Table is printed.
type Style struct {
	JSON, Terminal bool
	// Transposed gives each cell a line of its own.
	Transposed bool
	// Columns, if there are any, are the only ones that are printed.
	Columns []string
}

// columnKey is how JSON and --column name a column.
func columnKey(heading string) string { return strings.ReplaceAll(strings.ToLower(heading), " ", "_") }

// Lacks names the first of some columns that the table does not have, or returns nothing.
func (t Table) Lacks(columns []string) string {
	for _, column := range columns {
		if !slices.ContainsFunc(t[0], func(heading string) bool { return columnKey(heading) == columnKey(column) }) {
			return column
		}
	}
	return ""
}

// keeping has only some of the columns.
func (t Table) keeping(columns []string) Table {
	kept := make(Table, len(t))
	for at, heading := range t[0] {
		if len(columns) > 0 && !slices.ContainsFunc(columns, func(column string) bool { return columnKey(heading) == columnKey(column) }) {
			continue
		}
		for i, row := range t {
			kept[i] = append(kept[i], row[at])
		}
	}
	return kept
}

// Print leaves out the headings in a pipe, and ends each cell there with a tab.
func (t Table) Print(w io.Writer, style Style) error {
	t = t.keeping(style.Columns)
	if style.JSON {
		return t.printJSON(w)
	}
	rows, border := t, "  "
	switch {
	case style.Transposed:
		rows = t.transposed(style.Terminal)
	case !style.Terminal:
		rows = t[1:]
	}
	if !style.Terminal {
		border = "\t"
	}
	lines, widths := rows.lines()
	var out strings.Builder
	for _, line := range lines {
		for i, cell := range line {
			if i == len(line)-1 {
				out.WriteString(cell + border)
			} else {
				fmt.Fprintf(&out, "%-*s%s", widths[i], cell, border)
			}
		}
		out.WriteString("\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// transposed has an empty row between two of the table's own.
func (t Table) transposed(withHeadings bool) (rows Table) {
	for n, row := range t[1:] {
		if n > 0 {
			rows = append(rows, nil)
		}
		for i, cell := range row {
			if withHeadings {
				rows = append(rows, []string{t[0][i], cell})
			} else {
				rows = append(rows, []string{cell})
			}
		}
	}
	return rows
}

// lines spreads each row over as many lines as its tallest cell has.
func (t Table) lines() (lines Table, widths map[int]int) {
	widths = map[int]int{}
	for _, row := range t {
		block := Table{make([]string, len(row))}
		for column, cell := range row {
			for n, line := range strings.Split(strings.ReplaceAll(cmp.Or(cell, "-"), "\r", ""), "\n") {
				if n == len(block) {
					block = append(block, make([]string, len(row)))
				}
				block[n][column], widths[column] = line, max(widths[column], len(line))
			}
		}
		lines = append(lines, block...)
	}
	return lines, widths
}

func (t Table) printJSON(w io.Writer) error {
	// The real CLI keys each cell by its heading.
	type jsonTable struct{ Rows []map[string]string }
	out := jsonTable{Rows: []map[string]string{}}
	for _, row := range t[1:] {
		cells := map[string]string{}
		for i, heading := range t[0] {
			cells[columnKey(heading)] = row[i]
		}
		out.Rows = append(out.Rows, cells)
	}
	return json.NewEncoder(w).Encode(struct{ Tables []jsonTable }{[]jsonTable{out}})
}
