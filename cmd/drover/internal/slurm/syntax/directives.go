package syntax

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
)

const directivePrefix = "#SBATCH"

// header yields, with their numbers, the lines of a script that come before its first command.
func header(script []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range bytes.Lines(bytes.TrimPrefix(script, []byte("\ufeff"))) {
			number++
			if text := bytes.TrimSpace(line); len(text) > 0 && text[0] != '#' || !yield(number, strings.TrimRight(string(line), "\r\n")) {
				return
			}
		}
	}
}

// FindDirective returns the number of the first line before a script's first command that starts with prefix, or 0.
func FindDirective(script []byte, prefix string) int {
	for number, line := range header(script) {
		if strings.HasPrefix(line, prefix) {
			return number
		}
	}
	return 0
}

// HasDirectives reports whether sbatch would find options in a script.
func HasDirectives(script []byte) bool { return FindDirective(script, directivePrefix) > 0 }

// Directives returns the options in a script's #SBATCH lines. Only those before its first command count.
func Directives(options []Option, script []byte) (all Settings, _ error) {
	for number, line := range header(script) {
		text, ok := strings.CutPrefix(line, directivePrefix)
		if !ok {
			continue
		}
		words, err := splitDirective(text)
		if err != nil {
			return nil, fmt.Errorf("line %d of the script: %w", number, err)
		}
		settings, rest, err := ParseLeading(options, words)
		if err == nil && len(rest) > 0 {
			err = usageErrorf("Invalid directive found in batch script: %.100s (put quotes around a value with spaces, and a # before a comment)", rest[0])
		}
		if err != nil {
			return nil, fmt.Errorf("line %d of the script: %w", number, err)
		}
		all = append(all, settings...)
	}
	return all, nil
}

// splitDirective splits a line into words. Quotes and backslashes work much as in a shell, nothing is expanded,
// and a # that is not quoted starts a comment.
func splitDirective(text string) (words []string, _ error) {
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(text) && (quote != 0 || text[i] != '#'); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			word, inWord = append(word, text[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words = append(words, string(word))
			}
			word, inWord = word[:0], false
		default:
			word, inWord = append(word, c), true
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("a %c is not closed: close it, or put a backslash before it", quote)
	} else if inWord {
		words = append(words, string(word))
	}
	return words, nil
}
