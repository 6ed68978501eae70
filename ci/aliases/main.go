// Command aliases prints every field and method that a program can reach through the harness's aliases of internal types.
package main

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/relapse-harness/relapse/harness"
)

func main() {
	lines := slices.Concat(
		members("Record", reflect.TypeFor[harness.Record]()),
		members("Result", reflect.TypeFor[harness.Result]()),
		members("Timer", reflect.TypeFor[harness.Timer]()),
		members("Verdict", reflect.TypeFor[harness.Verdict]()),
		members("VCenterState", reflect.TypeFor[harness.VCenterState]()))
	slices.Sort(lines)
	for _, line := range lines {
		fmt.Println(line)
	}
}

func members(path string, t reflect.Type) []string {
	lines := []string{fmt.Sprintf("%s is %s", path, t.Kind())}
	if t.Comparable() {
		lines = append(lines, path+" can be compared")
	}
	if t.PkgPath() == "time" {
		return lines
	}
	for method := range reflect.PointerTo(t).Methods() {
		lines = append(lines, fmt.Sprintf("%s.%s is %s", path, method.Name, method.Type))
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		lines = append(lines, members(path+"[]", t.Elem())...)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() {
				lines = append(lines, members(path+"."+field.Name, field.Type)...)
			}
		}
	}
	return lines
}
