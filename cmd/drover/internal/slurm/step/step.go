// Package step runs a job step: the processes that srun starts inside a job, all on the job's one machine. It needs
// no cluster. The steps of a job share its CPUs and GPUs, and take their numbers, through files in the job's folder.
package step

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
)

// InsideJob reports whether the caller is a process of a job that sbatch or srun has made.
func InsideJob() bool { return os.Getenv(batch.DirVariable) != "" && os.Getenv("SLURM_JOB_ID") != "" }

// A Step is one run of srun.
type Step struct {
	Stdin, Stdout, Stderr *os.File

	settings syntax.Settings
	command  []string
	// job is the environment that srun has, and env the one that it passes on.
	job, env           batch.Variables
	tasks, cpusPerTask int
	limit              time.Duration
	appends            bool
	// gpuCount is 0 if the step asks for none, and so sees all of the job's. gpus are those that it has claimed.
	gpuCount, gpusPerTask, tasksPerGPU int
	gpus                               []string
}

// New checks a step against the job that the caller runs in.
func New(settings syntax.Settings, command []string) (*Step, error) {
	s := &Step{settings: settings, command: command, job: batch.Environment()}
	asked, err := batch.ParseResources(settings)
	if err != nil {
		return nil, err
	}
	if s.limit, err = syntax.ParseLimit(cmp.Or(settings.Get("time"), "0")); err != nil {
		return nil, syntax.UsageError("Invalid --time specification: " + err.Error())
	}
	if s.appends, err = batch.ParseOpenMode(cmp.Or(settings.Get("open-mode"), s.job["SLURM_OPEN_MODE"])); err != nil {
		return nil, err
	}
	if s.env, err = batch.Exported(settings.Get("export"), s.job); err != nil {
		return nil, err
	}
	for name, value := range s.job {
		if strings.HasPrefix(name, "SLURM") || strings.HasPrefix(name, "DROVER_") || name == "CUDA_VISIBLE_DEVICES" {
			s.env[name] = cmp.Or(s.env[name], value)
		}
	}

	s.tasks = cmp.Or(int(asked.Tasks), s.number("SLURM_NTASKS"), 1)
	s.cpusPerTask = cmp.Or(int(asked.CPUsPerTask), max(min(cmp.Or(s.number("SRUN_CPUS_PER_TASK"), s.number("SLURM_CPUS_PER_TASK")), s.cpus()/s.tasks), 1))
	s.gpusPerTask, s.tasksPerGPU = int(asked.GPUsPerTask), int(asked.TasksPerGPU)
	if asked.GPUs == 0 {
		ofJob, _ := batch.ParseResources(syntax.Settings{{Name: "gpus-per-task", Value: s.job["SLURM_GPUS_PER_TASK"]}}) // sbatch has checked it
		s.gpusPerTask, s.tasksPerGPU = int(ofJob.GPUsPerTask), cmp.Or(s.tasksPerGPU, s.number("SLURM_NTASKS_PER_GPU"))
	}
	if s.gpuCount = max(int(asked.GPUs), s.tasks*s.gpusPerTask); s.tasksPerGPU > 0 {
		s.gpuCount = max(s.gpuCount, (s.tasks+s.tasksPerGPU-1)/s.tasksPerGPU)
	}
	excluded, err := syntax.ExpandHosts(settings.Get("exclude"))
	switch hosts := settings.Get("nodelist"); {
	case err != nil:
		return nil, fmt.Errorf("--exclude: %w", err)
	case slices.Contains(excluded, s.job["SLURMD_NODENAME"]):
		return nil, fmt.Errorf("--exclude leaves no node for the step: its job has only %s; give the option to sbatch", s.job["SLURMD_NODENAME"])
	case s.tasks*s.cpusPerTask > s.cpus() && !s.overcommits():
		return nil, fmt.Errorf("Unable to create step for job %s: More processors requested than permitted: it asks for %d and the job has %d; give sbatch more, or srun --overcommit",
			s.job["SLURM_JOB_ID"], s.tasks*s.cpusPerTask, s.cpus())
	case s.gpuCount > len(s.jobsGPUs()):
		return nil, fmt.Errorf("Unable to create step for job %s: it asks for %d GPUs and the job has %d; give sbatch more", s.job["SLURM_JOB_ID"], s.gpuCount, len(s.jobsGPUs()))
	case hosts != "" && hosts != s.job["SLURMD_NODENAME"]:
		return nil, fmt.Errorf("--nodelist=%.100s is not supported: a step runs on its job's one node, %s", hosts, s.job["SLURMD_NODENAME"])
	case settings.Has("dependency"), settings.Has("constraint"):
		return nil, errors.New("--dependency and --constraint are not supported for a step: give them to sbatch")
	}
	return s, nil
}

func (s *Step) number(variable string) int {
	n, _ := strconv.Atoi(s.job[variable]) // one that is unset is 0
	return max(n, 0)
}

func (s *Step) cpus() int { return max(s.number("SLURM_CPUS_ON_NODE"), 1) }

func (s *Step) jobsGPUs() []string { return syntax.SplitList(s.job["CUDA_VISIBLE_DEVICES"]) }

func (s *Step) overcommits() bool {
	return s.settings.Has("overcommit") || s.job["SLURM_OVERCOMMIT"] != ""
}

// A task is one process of a step, and the leader of a process group.
type task struct {
	rank int
	cmd  *exec.Cmd
	// status is set, as for a process that has exited, if it could not start.
	status syscall.WaitStatus
}

// Run runs the step's tasks, and returns the highest of their exit codes. From then on the caller gets no signals.
func (s *Step) Run() (code int, err error) {
	// A signal for a job's steps goes to the processes of this name. Other systems than Linux have no such file.
	_ = os.WriteFile("/proc/self/comm", []byte(syntax.StepsTarget), 0)
	relay := startRelay()
	defer relay.stop()

	release, err := s.claimResources(relay.signals)
	if err != nil {
		return 1, err
	}
	defer release()
	id, err := nextID(s.job[batch.DirVariable])
	if err != nil {
		return 1, err
	}
	streams := s.newStreams()
	defer streams.finish()

	running, ended := map[int]*task{}, make(chan *task, s.tasks)
	signalAll := func(signal syscall.Signal) {
		for _, t := range running {
			if t.cmd.Process != nil {
				_ = syscall.Kill(-t.cmd.Process.Pid, signal) // it may have gone already
			}
		}
	}
	for rank := range s.tasks {
		t := &task{rank: rank, cmd: s.newCommand(id, rank)}
		if err := streams.connect(t.cmd, rank, s.patternValues(id, rank)); err != nil {
			signalAll(syscall.SIGKILL)
			return 1, err
		}
		running[rank] = t
		t.start(ended)
	}
	streams.started()

	var deadline <-chan time.Time
	if s.limit > 0 {
		deadline = time.After(s.limit)
	}
	for atDeadline := syscall.SIGTERM; len(running) > 0; {
		select {
		case signal := <-relay.signals:
			if relay.cameAlone(signal) {
				signalAll(signal.(syscall.Signal))
			}
		case <-deadline:
			fmt.Fprintf(s.Stderr, "srun: error: step %s.%d has reached its --time\n", s.job["SLURM_JOB_ID"], id)
			signalAll(atDeadline)
			code, atDeadline, deadline = max(code, 1), syscall.SIGKILL, time.After(batch.KillGrace)
		case t := <-ended:
			delete(running, t.rank)
			if code = max(code, s.report(t)); code > 0 && s.settings.Has("kill-on-bad-exit") && s.settings.Get("kill-on-bad-exit") != "0" {
				signalAll(syscall.SIGKILL)
			}
		}
	}
	return code, nil
}

// start starts the task, and sends it to ended once it and its process group have gone.
func (t *task) start(ended chan<- *task) {
	if err := t.cmd.Start(); err != nil {
		errno := syscall.ENOENT
		errors.As(err, &errno)
		fmt.Fprintf(t.cmd.Stderr, "srun: error: cannot run %q: %v\n", t.cmd.Args[0], errno)
		t.status = syscall.WaitStatus(errno) << 8
		ended <- t
		return
	}
	go func() {
		_ = t.cmd.Wait() // its streams are files, so only the status can be at fault
		t.status = t.cmd.ProcessState.Sys().(syscall.WaitStatus)
		_ = syscall.Kill(-t.cmd.Process.Pid, syscall.SIGKILL) // usually nothing is left
		ended <- t
	}()
}

// report says how a task has failed, if it has, and returns its exit code.
func (s *Step) report(t *task) (code int) {
	how := fmt.Sprint("Exited with exit code ", t.status.ExitStatus())
	if code = t.status.ExitStatus(); t.status.Signaled() {
		how = t.status.Signal().String()
		code, how = 128+int(t.status.Signal()), strings.ToUpper(how[:1])+how[1:]
	}
	if code != 0 {
		fmt.Fprintf(s.Stderr, "srun: error: %s: task %d: %s\n", s.job["SLURMD_NODENAME"], t.rank, how)
	}
	return code
}

func (s *Step) newCommand(id, rank int) *exec.Cmd {
	env, tasks, ranks := maps.Clone(s.env), strconv.Itoa(s.tasks), make([]string, s.tasks)
	for i := range ranks {
		ranks[i] = strconv.Itoa(i)
	}
	maps.Copy(env, batch.Variables{
		"SLURM_STEP_ID": strconv.Itoa(id), "SLURM_STEPID": strconv.Itoa(id), "SLURM_PROCID": ranks[rank], "SLURM_LOCALID": ranks[rank],
		"SLURM_STEP_NUM_TASKS": tasks, "SLURM_STEP_TASKS_PER_NODE": tasks, "SLURM_GTIDS": strings.Join(ranks, ","),
		"SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_NODELIST": s.job["SLURMD_NODENAME"],
	})
	delete(env, "SLURM_TASK_PID")
	if gpus := s.gpus; len(gpus) > 0 {
		if s.gpusPerTask > 0 {
			gpus = gpus[rank*s.gpusPerTask:][:s.gpusPerTask]
		} else if s.tasksPerGPU > 0 {
			gpus = gpus[rank/s.tasksPerGPU:][:1]
		}
		env["CUDA_VISIBLE_DEVICES"], env["SLURM_STEP_GPUS"] = strings.Join(gpus, ","), strings.Join(s.gpus, ",")
	}
	if !s.settings.Has("preserve-env") {
		env["SLURM_NTASKS"], env["SLURM_NPROCS"], env["SLURM_TASKS_PER_NODE"] = tasks, tasks, tasks
	}
	if s.settings.Has("cpus-per-task") {
		env["SLURM_CPUS_PER_TASK"] = strconv.Itoa(s.cpusPerTask)
	}

	cmd := exec.Command(s.command[0], s.command[1:]...)
	if _, err := os.Stat(s.inDir(s.command[0])); errors.Is(cmd.Err, exec.ErrDot) || cmd.Err != nil && !errors.Is(err, fs.ErrNotExist) {
		cmd.Path, cmd.Err = "./"+s.command[0], nil // srun also looks in the working directory
	}
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.settings.Get("chdir"), env.Pairs(), &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// inDir returns the path of a file that is named relative to the step's working directory.
func (s *Step) inDir(name string) string {
	if dir := s.settings.Get("chdir"); dir != "" && !strings.HasPrefix(name, "/") {
		return dir + "/" + name
	}
	return name
}

func (s *Step) patternValues(id, rank int) map[byte]string {
	job, step := s.job["SLURM_JOB_ID"], strconv.Itoa(id)
	host, _, _ := strings.Cut(s.job["SLURMD_NODENAME"], ".")
	return map[byte]string{
		'j': job, 'J': job + "." + step, 's': step, 't': strconv.Itoa(rank), 'n': "0", 'N': host, 'u': s.job["SLURM_JOB_USER"],
		'A': cmp.Or(s.job["SLURM_ARRAY_JOB_ID"], job), 'a': cmp.Or(s.job["SLURM_ARRAY_TASK_ID"], syntax.NoIndex),
		'x': cmp.Or(s.settings.Get("job-name"), s.job["SLURM_JOB_NAME"]),
	}
}
