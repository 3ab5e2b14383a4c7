package model

import (
	"fmt"
	"slices"
	"strings"
)

// A signal is written NAME or NAME:TARGET. With no target it goes to those of a task's processes that handle
// it, or to all if none does. A target is one of these, or else the name of the processes that are to get it.
const (
	// MainProcess is that of the task's command.
	MainProcess  = "main"
	AllProcesses = "all"
)

// maxProcessName is as much of a name as Linux keeps.
const maxProcessName = 15

// signals are those that users may send. They travel by name, since their numbers differ between systems.
var signals = []string{"HUP", "INT", "QUIT", "ABRT", "KILL", "USR1", "USR2", "ALRM", "TERM", "CONT", "STOP", "TSTP", "URG", "XCPU", "WINCH"}

// Signals returns the names of the signals that a task can be sent.
func Signals() []string { return slices.Clone(signals) }

// ParseSignal returns the standard form of a signal such as usr1, SIGUSR1 or USR1:python3.
func ParseSignal(text string) (string, error) {
	name, target, hasTarget := strings.Cut(strings.TrimSpace(text), ":")
	switch name = strings.TrimPrefix(strings.ToUpper(name), "SIG"); {
	case !slices.Contains(signals, name):
		return "", fmt.Errorf("%.40q is not a signal that a task can be sent; give one of %s", text, strings.Join(signals, ", "))
	case !hasTarget:
		return name, nil
	case !isWord(target):
		return "", fmt.Errorf("%.40q names no process; after the colon give %s, %s or the name of a program", text, MainProcess, AllProcesses)
	default:
		return name + ":" + target[:min(len(target), maxProcessName)], nil
	}
}
