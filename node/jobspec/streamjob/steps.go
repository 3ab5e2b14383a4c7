package streamjob

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// javaClass matches my.Mapper and com.example.WC, but not mapper.R.
var javaClass = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([a-z_][a-z0-9_]*\.)+[A-Z][\w$]*[a-z][\w$]*$|^(com|edu|net|org)\.([a-z_][a-z0-9_]*\.)+[A-Z][\w$]*$`)
})

// setSteps sets the mapper, the combiner, the reducer and the number of reduces.
func (c *Command) setSteps(o options, conf *configuration) (err error) {
	s, mr := conf.public, c.spec.MapReduce
	if o.get("reducer") != "NONE" {
		mr.Reduces = uint32(s.Int(jobconf.Reduces, 1, 0, model.MaxReduces))
	}
	if err := s.Err(); err != nil {
		return err
	}
	s.Set(jobconf.Reduces, strconv.Itoa(int(mr.Reduces)))

	step := func(name, classKey string) ([][]byte, error) {
		line := o.get(name)
		if line == "" {
			return nil, nil
		}
		// Hadoop tells a class from a command by trying to load it. We go by the name's form, and
		// leave it to jobconf.Compile to accept or refuse the class.
		if javaClass().MatchString(line) && !c.ships(line) {
			s.Set(classKey, line)
			return nil, nil
		}
		s.Set(classKey, "")
		words := splitCommand(unqualify(line, o.all("file")))
		if len(words) == 0 {
			return nil, fmt.Errorf("-%s %q names no program: give a command, or leave it out", name, line)
		}
		return words, nil
	}
	if mr.Mapper, err = step("mapper", jobconf.MapperClass); err != nil {
		return err
	}
	if mr.Aggregate = mr.Reduces > 0 && strings.EqualFold(o.get("reducer"), "aggregate"); mr.Aggregate || mr.Reduces == 0 {
		s.Set(jobconf.CombinerClass, "")
		s.Set(jobconf.ReducerClass, "")
		return nil
	}
	if mr.Combiner, err = step("combiner", jobconf.CombinerClass); err != nil {
		return err
	}
	mr.Reducer, err = step("reducer", jobconf.ReducerClass)
	return err
}

// unqualify shortens a program that -file ships to its name in the task's directory.
func unqualify(line string, shipped []string) string {
	program, _, _ := strings.Cut(line, " ")
	info, err := os.Stat(program)
	if err != nil || info.IsDir() {
		return line
	}
	for _, path := range shipped {
		if other, err := os.Stat(path); err == nil && os.SameFile(info, other) {
			return filepath.Base(path) + line[len(program):]
		}
	}
	return line
}

// splitCommand splits as Hadoop does, which is not as a shell does. Only spaces
// separate, a quote also ends a word, and nothing escapes.
func splitCommand(line string) (words [][]byte) {
	for line != "" {
		var word string
		switch first := line[:1]; first {
		case " ":
			line = line[1:]
		case `"`, `'`:
			word, line, _ = strings.Cut(line[1:], first)
		default:
			end := strings.IndexAny(line, ` "'`)
			if end < 0 {
				end = len(line)
			}
			word, line = line[:end], line[end:]
		}
		if word != "" {
			words = append(words, []byte(word))
		}
	}
	return words
}
