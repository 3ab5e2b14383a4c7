package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/drover/drover/test/harness"
)

var (
	programs = []string{"openjdk=8", "seaweedfs=4.18"}
	// conda-forge has no Hadoop of its own, but this Spark brings the jars of Hadoop 2.7.3.
	jars = "pyspark=2.4.6"
)

// install returns a conda prefix that holds the servers.
func install(t harness.T) string {
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	prefix := filepath.Join(cache, "drover", "services")
	harness.Must(t, os.MkdirAll(filepath.Dir(prefix), 0o755))
	lock := flock.New(prefix + ".lock")
	_, err = lock.TryLockContext(t.Context(), time.Second)
	harness.Must(t, err)
	defer lock.Close()

	receipt, packages := filepath.Join(prefix, "installed"), strings.Join(programs, " ")+" "+jars
	if have, _ := os.ReadFile(receipt); string(have) == packages {
		return prefix
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Fatalf("the test servers come from conda-forge by way of micromamba, which is not on PATH; install it")
	}
	t.Logf("Installing %s into %s.", packages, prefix)
	harness.Must(t, os.RemoveAll(prefix))
	micromamba := func(verb string, args ...string) {
		command := []string{"micromamba", verb, "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		start(t, "micromamba", os.Stderr, nil, slices.Concat(command, args)...).wait(t)
	}
	micromamba("create", programs...)
	micromamba("install", "--no-deps", jars) // with no Python in the prefix, it lands at the top
	writeFile(t, receipt, packages)
	return prefix
}
