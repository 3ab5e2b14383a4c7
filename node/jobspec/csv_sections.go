package jobspec

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// maxSections is how many of a file's sections are searched for the table.
const maxSections = 100

// sectionHeading matches a line such as [Data], which a spreadsheet pads with separators.
var sectionHeading = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^"?\[(\pL[\pL\d_ -]*)\]"?[,;\t ]*$`) })

// findTable is findHeader for a file that may begin with a [Section] line, as a sequencer's sample sheet does.
// Its table is then the first section whose header has the most names, or else whose own name ends in Data.
func findTable(text []byte, names []string) (layout, error) {
	first := bytes.TrimLeft(text, usualSeparators+" \n")
	if first, _, _ = bytes.Cut(first, []byte("\n")); !sectionHeading().Match(first) {
		return findHeader(text, 1, names)
	}
	type candidate struct {
		layout
		err  error
		rank int
	}
	var all []candidate
	headings := sectionHeading().FindAllSubmatchIndex(text, maxSections+1)
	for i, at := range headings[:min(len(headings), maxSections)] {
		end := len(text)
		if i+1 < len(headings) {
			end = headings[i+1][0]
		}
		var c candidate
		c.layout, c.err = findHeader(text[at[1]:end], 1+bytes.Count(text[:at[1]], []byte("\n")), names)
		if c.section, c.rank = string(text[at[2]:at[3]]), 2*c.named; strings.HasSuffix(strings.ToLower(c.section), "data") {
			c.rank++
		}
		all = append(all, c)
	}
	if !slices.ContainsFunc(all, func(c candidate) bool { return c.rank > 0 }) && len(all) != 1 {
		return layout{}, errors.New("the file has [sections], and none is named Data or has a column that the command names: name one, as {name}")
	}
	best := slices.MaxFunc(all, func(a, b candidate) int { return cmp.Compare(a.rank, b.rank) })
	return best.layout, best.err
}
