package batch

import (
	"strings"

	"github.com/drover/drover/fsm/model"
)

// A Description is what Slurm shows of a job and a spec has no field for. Each field may be empty. It is stored as
// the arguments of the job's command, where every user can read it, and where the launcher ignores it.
type Description struct {
	Command, Dir string
	// These are patterns, and may be relative to Dir.
	Input, Output, Error   string
	Account, QOS, Features string
	// These are numbers. The memory is in MiB.
	Tasks, CPUsPerTask, MemoryPerCPU string
}

type descriptionField struct {
	name  string
	value *string
}

func (d *Description) fields() [11]descriptionField {
	return [...]descriptionField{
		{"command", &d.Command}, {"chdir", &d.Dir}, {"input", &d.Input}, {"output", &d.Output}, {"error", &d.Error},
		{"account", &d.Account}, {"qos", &d.QOS}, {"constraint", &d.Features},
		{"ntasks", &d.Tasks}, {"cpus-per-task", &d.CPUsPerTask}, {"mem-per-cpu", &d.MemoryPerCPU},
	}
}

// Drover would take braces in a command for placeholders.
var (
	hideBraces    = strings.NewReplacer(`\`, `\\`, `{`, `\(`, `}`, `\)`)
	restoreBraces = strings.NewReplacer(`\\`, `\`, `\(`, `{`, `\)`, `}`)
)

const launcherCommand = "./" + launcherName

func (d *Description) command() [][]byte {
	const maxValue = 4 << 10
	command := [][]byte{[]byte(launcherCommand)}
	for _, f := range d.fields() {
		if value := *f.value; value != "" {
			command = append(command, []byte(f.name+"="+hideBraces.Replace(value[:min(len(value), maxValue)])))
		}
	}
	return command
}

// Describe returns the description of any job, and whether this package made the job. spec may be nil.
func Describe(spec *model.JobSpec) (d Description, isBatch bool) {
	command := spec.GetCommand()
	if len(command) == 0 {
		return d, false
	} else if string(command[0]) != launcherCommand {
		return Description{Command: string(command[0]), Dir: string(spec.Cwd)}, false
	}
	for _, arg := range command[1:] {
		name, value, _ := strings.Cut(string(arg), "=")
		for _, f := range d.fields() {
			if f.name == name {
				*f.value = restoreBraces.Replace(value)
			}
		}
	}
	return d, true
}
