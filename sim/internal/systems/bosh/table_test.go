package bosh

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestResultsArePrintedAsByTheRealCLI(t *testing.T) {
	results := Table{{"Instance", "Stdout", "Error"}, {"a/0", "one\r\ntwo\r\n", ""}, {"a/1", "", "bad"}}
	for want, style := range map[string]Style{
		"one\t\ntwo\t\n\t\n\n-\t\n":                                   {Transposed: true, Columns: []string{"stdout"}},
		"Error  -  \n\nError  bad  \n":                                {Transposed: true, Terminal: true, Columns: []string{"Error"}},
		`{"Tables":[{"Rows":[{"error":""},{"error":"bad"}]}]}` + "\n": {JSON: true, Columns: []string{"Error"}},
	} {
		var got strings.Builder
		NewWithT(t).Expect(results.Print(&got, style)).To(Succeed())
		NewWithT(t).Expect(got.String()).To(Equal(want))
	}
}
