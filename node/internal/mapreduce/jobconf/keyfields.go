package jobconf

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

var keySpecPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{1,9})(?:\.(\d{1,9}))?[nr]*(?:,(\d{1,9})(?:\.(\d{1,9}))?[nr]*)?$`)
})

// keySpecs reads options such as "-r -k1,1 -k2.3n". Words other than -k, -n, -r and
// -nr mean nothing to Hadoop, not even -rn, so they mean nothing here.
func (s *Settings) keySpecs(key string) []KeySpec {
	if s.Get(key) == "" {
		return nil
	}
	var specs []KeySpec
	whole := KeySpec{StartField: 1, StartChar: 1}
	for words := strings.Fields(s.Get(key)); len(words) > 0; words = words[1:] {
		switch word := words[0]; {
		case word == "-n", word == "-r", word == "-nr":
			whole.addFlags(word)
		case strings.HasPrefix(word, "-k"):
			text := word[2:]
			if text == "" && len(words) > 1 {
				words, text = words[1:], words[1]
			}
			if text == "" {
				continue
			}
			spec, ok := parseKeySpec(text)
			if !ok {
				s.refuse(key, fmt.Sprintf("write %.40q as -kF[.C][nr][,F[.C][nr]], counting from 1", "-k"+text))
			}
			specs = append(specs, spec)
		}
	}
	if specs == nil {
		return []KeySpec{whole}
	}
	for i, spec := range specs {
		if !spec.Numeric && !spec.Reverse {
			specs[i].Numeric, specs[i].Reverse = whole.Numeric, whole.Reverse
		}
	}
	return specs
}

func parseKeySpec(text string) (KeySpec, bool) {
	parts := keySpecPattern().FindStringSubmatch(text)
	if parts == nil {
		return KeySpec{}, false
	}
	number := func(i, initial int) int {
		if n, err := strconv.Atoi(parts[i]); err == nil {
			return n
		}
		return initial
	}
	// Hadoop finds field 0 where field 1 is.
	spec := KeySpec{StartField: max(number(1, 1), 1), StartChar: number(2, 1), EndField: number(3, 0), EndChar: number(4, 0)}
	spec.addFlags(text)
	return spec, spec.StartChar > 0
}

func (k *KeySpec) addFlags(text string) {
	k.Numeric = k.Numeric || strings.Contains(text, "n")
	k.Reverse = k.Reverse || strings.Contains(text, "r")
}
