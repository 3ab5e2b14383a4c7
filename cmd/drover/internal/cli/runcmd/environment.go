package runcmd

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// ownVariables describe the caller's machine or shell, and each attempt has its own.
var ownVariables = []string{"HOME", "USER", "LOGNAME", "PWD", "OLDPWD", "TMPDIR", "HOSTNAME", "XDG_RUNTIME_DIR", "CUDA_VISIBLE_DEVICES", "SHLVL", "_"}

// secretFlags are the flags that pass the caller's variables to tasks as secrets.
type secretFlags struct {
	names   []string
	inherit bool
}

func (f *secretFlags) bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.names, "secret", nil, "pass your environment variable `KEY` to the tasks; its value is never shown, or saved in the history (repeatable)")
	flags.BoolVar(&f.inherit, "inherit-env", false, "pass your whole environment as secrets, such as an activated virtualenv; DROVER_KEY is left out")
}

// read returns the secrets as KEY=VALUE pairs. env holds the job's other variables, which
// --inherit-env must not override.
func (f *secretFlags) read(env [][]byte) (pairs [][]byte, _ error) {
	for _, text := range f.names {
		name, _, hasValue := strings.Cut(text, "=")
		value, ok := os.LookupEnv(name)
		switch {
		case hasValue:
			return nil, fmt.Errorf("--secret %q: others can read a command line, so export the variable and give its name alone", name)
		case !ok:
			return nil, fmt.Errorf("--secret %q: you have no such variable to pass on; export it", name)
		}
		pairs = append(pairs, []byte(name+"="+value))
	}
	if !f.inherit {
		return pairs, nil
	}
	for _, pair := range os.Environ() {
		name, _, ok := strings.Cut(pair, "=")
		// A spec from the cluster has names without values.
		isGiven := func(given []byte) bool { key, _, _ := bytes.Cut(given, []byte("=")); return string(key) == name }
		if ok && name != "" && !strings.HasPrefix(name, "DROVER_") && !slices.Contains(ownVariables, name) && !slices.Contains(f.names, name) && !slices.ContainsFunc(env, isGiven) {
			pairs = append(pairs, []byte(pair))
		}
	}
	return pairs, nil
}
