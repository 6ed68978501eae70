package main

import (
	_ "embed"
	"encoding/json"
	"sync"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// rehearsalTable is written by make generate, since building every scenario would delay doctor's answer.
//
//go:embed rehearsals.json
var rehearsalTable []byte

var scenariosByCause = sync.OnceValue(func() (names map[format.Cause][]string) {
	_ = json.Unmarshal(rehearsalTable, &names) // A test compares the file with the scenarios.
	return names
})

func rehearsals(cause format.Cause) []string { return scenariosByCause()[cause] }
