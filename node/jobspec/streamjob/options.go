package streamjob

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// An arity is how many values an option takes.
type arity int

const (
	none     arity = iota
	one            // and if the option is repeated, Hadoop takes the first
	repeated       // one each time
	several        // all up to the next option, as a shell's wildcard gives them
)

var arities = map[string]arity{
	"background": none, "verbose": none, "debug": none, "lazyOutput": none, "help": none, "info": none, "h": none,

	"output": one, "mapper": one, "combiner": one, "reducer": one, "numReduceTasks": one,
	"inputformat": one, "outputformat": one, "partitioner": one, "inputreader": one, "io": one,
	"mapdebug": one, "reducedebug": one, "fs": one, "dfs": one, "jt": one, "tokenCacheFile": one,

	"D": repeated, "jobconf": repeated, "conf": repeated, "additionalconfspec": repeated, "cmdenv": repeated,
	"files": repeated, "archives": repeated, "libjars": repeated,

	"input": several, "file": several, "cacheFile": several, "cacheArchive": several,
}

// An option is a name, without its dash, and one of its values.
type option struct{ name, value string }

// options are in the order of the command line.
type options []option

func parseOptions(args []string) (options, error) {
	var o options
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		name, known := optionName(arg)
		switch {
		case !known && strings.HasPrefix(arg, "-D"):
			o = append(o, option{"D", arg[len("-D"):]})
		case !known:
			return nil, unknownOption(arg)
		case arities[name] == none:
			o = append(o, option{name: name})
		case len(args) == 0 || isOption(args[0]):
			return nil, fmt.Errorf("-%s lacks its value: give one after it", name)
		default:
			o, args = append(o, option{name, args[0]}), args[1:]
			for arities[name] == several && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
				o, args = append(o, option{name, args[0]}), args[1:]
			}
		}
	}
	switch {
	case o.has("help"), o.has("info"), o.has("h"):
		return nil, ErrHelp
	case !o.has("input"):
		return nil, errors.New("-input is missing: give the files or folders to read")
	case !o.has("output"):
		return nil, errors.New("-output is missing: give a folder that does not exist yet")
	case o.has("tokenCacheFile"):
		return nil, errors.New("-tokenCacheFile is not supported: each tracker uses its own Hadoop credentials, so leave it out")
	}
	for _, option := range o {
		// An empty value is most often an unset shell variable. It is allowed for the repeated
		// options, since an empty -files, say, is just a list of no files.
		if a := arities[option.name]; option.value == "" && (a == one || a == several) {
			return nil, fmt.Errorf("-%s is empty: give a value, or leave it out", option.name)
		}
	}
	return o, nil
}

// optionName takes one dash or two, as Hadoop does.
func optionName(arg string) (string, bool) {
	name, dashed := strings.CutPrefix(arg, "-")
	name = strings.TrimPrefix(name, "-")
	_, known := arities[name]
	return name, dashed && known
}

func isOption(arg string) bool {
	_, known := optionName(arg)
	return known
}

func unknownOption(arg string) error {
	arg, _, _ = strings.Cut(arg, "=") // what follows may be a secret
	if !strings.HasPrefix(arg, "-") {
		return fmt.Errorf("unexpected argument %.100q: put quotes around a command that has spaces, and -D before each setting", arg)
	}
	typed := strings.ToLower(strings.TrimLeft(arg[:min(len(arg), 30)], "-"))
	distance := func(name string) int { return levenshtein.ComputeDistance(strings.ToLower(name), typed) }
	nearest := slices.MinFunc(slices.Sorted(maps.Keys(arities)), func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= len(typed)/3 {
		return fmt.Errorf("unknown option %.100q: did you mean -%s, with a space before any value?", arg, nearest)
	}
	return fmt.Errorf("unknown option %.100q: -help lists them all", arg)
}

func (o options) all(names ...string) (values []string) {
	for _, option := range o {
		if slices.Contains(names, option.name) {
			values = append(values, option.value)
		}
	}
	return values
}

func (o options) has(name string) bool { return len(o.all(name)) > 0 }

// get returns "" for an option that was left out.
func (o options) get(name string) string {
	if values := o.all(name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (o options) warnings() (warnings []string) {
	for _, idle := range []struct{ name, why string }{
		{"libjars", "Drover loads no Java classes"},
		{"jt", "--addr or DROVER_ADDR names the cluster, and --local makes one"},
		{"mapdebug", "`drover job logs` shows why a task failed"},
		{"reducedebug", "`drover job logs` shows why a task failed"},
	} {
		if o.has(idle.name) {
			warnings = append(warnings, fmt.Sprintf("-%s has no effect: %s", idle.name, idle.why))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(arities)) {
		if arities[name] == one && len(slices.Compact(o.all(name))) > 1 {
			warnings = append(warnings, fmt.Sprintf("-%s is given more than once: as in Hadoop, the first counts", name))
		}
	}
	return warnings
}
