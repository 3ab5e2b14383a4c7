package batch

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
)

var trackers = []*model.Tracker{
	{Host: "small", Slots: 2, MemoryBytes: 1 << 30, Labels: []string{"disk=ssd", "size=big"}},
	{Host: "large", Slots: 16, MemoryBytes: 64 << 30, Gpus: []string{"0", "1"}, Labels: []string{"partition=gpu", "model=a100", "disk=big"}},
}

func build(t *testing.T, line string) (*model.JobSpec, error) {
	flags, _, err := syntax.ParseLeading(SbatchOptions(), strings.Fields(line))
	if err != nil {
		t.Fatal(err)
	}
	settings, err := Merge(flags)
	if err != nil {
		return nil, err
	}
	request, err := NewRequest(settings, Script{Name: "test", Text: []byte("#!/bin/sh\n")})
	if err != nil {
		return nil, err
	}
	job, err := request.Job(trackers, 0)
	if err != nil {
		return nil, err
	}
	return job.Spec, jobspec.Validate(job.Spec)
}

func TestRequests(t *testing.T) {
	for line, want := range map[string]string{
		"-N 1-4 -C ssd": "1 0 0M [disk=ssd partition=batch]",
		"-p batch,gpu -n 2 -c 3 --mem-per-cpu 1G":   "6 0 6G [partition=gpu]",
		"-p gpu --gres gpu:a100:2 --cpus-per-gpu 4": "8 2 0M [model=a100 partition=gpu]",
		"-p gpu -G 2 --gpus-per-task 1":             "2 2 0M [partition=gpu]",
		"-p gpu --gres gpu --mem-per-gpu 2G":        "1 1 2G [partition=gpu]",
		"-n 8 --overcommit -w small":                "1 0 0M [host=small partition=batch]",
		"--signal B:USR2@30":                        "no warning",
		"--signal B:USR2@30 -t 1":                   "USR2:main@30000",
		"--signal 15@90 -t 1":                       "TERM:srun@30000",

		"-N 2-4":                   "--nodes=2-4 is not supported",
		"-n 4 --ntasks-per-node 2": "needs several nodes",
		"-w small,large":           "several nodes",
		"-C ssd|big":               "--constraint=ssd|big is not supported",
		"-C big":                   "may mean size=big or disk=big",
		"--gres fpga:1":            "--gres=fpga:1 is not supported",
		"-p gpu -G v100:1":         `no tracker has a label for "v100"`,
		"-c 3":                     "configuration is not available",
		"-x small":                 "not host=small",
		"-d afterok:1?afterany:2":  "a choice with ? is not supported",
		"-d afterok":               "Invalid job id",
		"--tmp 1G":                 "--tmp=1G is not supported",
		"-M other":                 "there is one cluster",
	} {
		spec, err := build(t, line)
		c := spec.GetControls()
		got := fmt.Sprint(c.GetCpus(), " ", c.GetGpus(), " ", syntax.Memory(c.GetMemoryBytes()/syntax.MiB), " ", spec.GetRequire())
		switch {
		case err != nil:
			got = err.Error()
		case c.GetWarnSignal() == "":
			got += " no warning"
		default:
			got += fmt.Sprint(" ", c.GetWarnSignal(), "@", c.GetWarnBeforeMs())
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q in that", line, got, want)
		}
	}
}

func TestTheDefaultPartitionOutlastsItsTrackers(t *testing.T) {
	for _, settings := range []syntax.Settings{nil, {{Name: "partition", Value: "batch"}}} {
		request, err := NewRequest(settings, Script{Name: "test", Text: []byte("#!/bin/sh\n")})
		if err != nil {
			t.Fatal(err)
		}
		if partition, err := request.place(trackers[1:]); err != nil || partition != "batch" {
			t.Errorf("with only gpu's trackers up, %v goes to %q, %v", settings, partition, err)
		}
	}
}

func TestLoginShells(t *testing.T) {
	for line, want := range map[string]bool{
		"/bin/bash -l": true, " /bin/bash --login": true, "/bin/sh -el": true, "/usr/bin/env -S zsh -e -l": true,
		"/bin/bash": false, "/bin/bash -e": false, "/bin/tcsh -l": false, "/usr/bin/perl -l": false, "/bin/bash --noprofile": false,
	} {
		if got := (Script{Text: []byte("#!" + line + "\nls -l\n")}).loginShell() != nil; got != want {
			t.Errorf("#!%s is a login shell: %t", line, got)
		}
	}
}

func TestALaterSourceReplacesTheMemory(t *testing.T) {
	merged, err := Merge(syntax.Settings{{Name: "mem", Value: "1G"}}, syntax.Settings{{Name: "mem-per-cpu", Value: "1M"}})
	if err != nil || merged.Has("mem") || !merged.Has("mem-per-cpu") {
		t.Errorf("got %v, %v", merged, err)
	}
}

func TestOnlySecretsHoldTheEnvironment(t *testing.T) {
	t.Setenv("TOKEN", "hush")
	t.Setenv("DROVER_KEY", "/keys/ann.key")
	t.Setenv("SLURM_JOB_ID", "7")
	t.Setenv("SLURM_ARRAY_TASK_ID", "3")
	spec, err := build(t, "--export ALL,OTHER=hush")
	if err != nil {
		t.Fatal(err)
	}
	secrets := "\n" + string(bytes.Join(spec.Secrets, []byte("\n"))) + "\n"
	for text, want := range map[string]bool{"\nTOKEN=hush\n": true, "\nOTHER=hush\n": true, KeyVariable + "=/keys/ann.key": true, "\nDROVER_KEY": false, "\nSLURM_": false} {
		if strings.Contains(secrets, text) != want {
			t.Errorf("the secrets have %q: %t", text, !want)
		}
	}
	if public := spec.WithoutSecrets().String(); strings.Contains(public, "hush") {
		t.Errorf("a value is in the rest of the spec: %s", public)
	}
}

func TestDescriptionHasNoPlaceholders(t *testing.T) {
	want := Description{Command: `a=b {} {#} \( \\{`, Dir: "/{{x}}", Tasks: "2"}
	spec := &model.JobSpec{Command: want.command()}
	if got, isBatch := Describe(spec); got != want || !isBatch || bytes.ContainsAny(bytes.Join(spec.Command, nil), "{}") {
		t.Errorf("%q gives %+v", spec.Command, got)
	}
}
