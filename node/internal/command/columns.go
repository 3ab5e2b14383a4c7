package command

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/unicode/norm"

	"github.com/drover/drover/fsm/model"
)

// columns finds a table's columns by their names. A job with no table has the zero value.
type columns struct {
	typed     [][]byte
	positions map[string]int // by ColumnKey
	// phrases holds the keys of several words that are long enough to recognise with a typo.
	phrases []string
}

// ColumnKey normalises a column's name, so that letter case, spacing and Unicode form do not
// matter.
func ColumnKey(name string) string {
	return norm.NFC.String(strings.ToLower(strings.Join(strings.Fields(name), " ")))
}

func newColumns(names [][]byte) (columns, error) {
	if len(names) > model.MaxColumns {
		return columns{}, fmt.Errorf("%s columns are past the limit of %s: remove some", humanize.Comma(int64(len(names))), humanize.Comma(model.MaxColumns))
	}
	c := columns{typed: names, positions: make(map[string]int, len(names))}
	for i, name := range names {
		key := ColumnKey(string(name))
		if key == "" || bytes.IndexByte(name, 0) >= 0 {
			return columns{}, errors.New("a column's name is empty, or has a NUL byte: correct it")
		} else if first, taken := c.positions[key]; taken {
			return columns{}, fmt.Errorf("the columns %.60q and %.60q have the same name: rename one", names[first], name)
		}
		c.positions[key] = i
		if len(key) > 2*typoBytes+1 && !IsOneWord(key) {
			c.phrases = append(c.phrases, key)
		}
	}
	return c, nil
}

// CheckColumns reports why a table cannot have these column names, if it cannot.
func CheckColumns(names [][]byte) error {
	_, err := newColumns(names)
	return err
}

// source returns what a name in braces stands for.
func (c columns) source(name string) (source int, known bool) {
	switch name {
	case "":
		return theItem, true
	case "#":
		return theNumber, true
	}
	source, known = c.positions[ColumnKey(name)]
	return source, known
}

// couldMean reports whether text in braces was probably meant as a column's name: it is one
// word, or a column's name with a typo. Other text, such as an awk program, is left alone.
func (c columns) couldMean(text string) bool {
	key := ColumnKey(text)
	return IsOneWord(text) || slices.ContainsFunc(c.phrases, func(phrase string) bool { return oneTypoApart(key, phrase) })
}

// typoBytes is how many adjacent bytes one typo may change: enough for a letter that is wrong,
// missing or extra, or for two that are swapped.
const typoBytes = 2

func oneTypoApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return max(len(a), len(b)) <= typoBytes
}

// NoColumnError refuses a placeholder that names no column. known says which columns there are.
func NoColumnError(name, known string) error {
	return fmt.Errorf("{%.60s} is no column (%s): correct it, or write {{%.60[1]s}} for the braces themselves", name, known)
}

// ListNames quotes the first names that are not empty.
func ListNames(names [][]byte) string {
	const most = 30
	var quoted []string
	for _, name := range names {
		if name = bytes.TrimSpace(name); len(name) > 0 {
			quoted = append(quoted, fmt.Sprintf("%.60q", name))
		}
	}
	list := strings.Join(quoted[:min(len(quoted), most)], ", ")
	if len(quoted) > most {
		list += fmt.Sprintf(" and %d more", len(quoted)-most)
	}
	if !utf8.Valid(bytes.Join(names, nil)) {
		list += ", in a file that is not saved as UTF-8"
	}
	return list
}

// IsOneWord reports whether text has only letters, digits, hyphens and underscores.
func IsOneWord(text string) bool { return oneWord().MatchString(text) }
