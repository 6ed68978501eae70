package text

import "strings"

const detailMark = "; in detail: "

// WithDetail follows a sentence with what only an author needs, such as the expression that was false.
func WithDetail(sentence, detail string) string { return sentence + detailMark + detail }

// CutDetail takes the two apart again. A message that has no detail is all sentence.
func CutDetail(message string) (sentence, detail string) {
	sentence, detail, _ = strings.Cut(message, detailMark)
	return sentence, detail
}
