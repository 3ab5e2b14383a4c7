package syntax

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// ParseSignal returns the name of a signal that is given as USR1, sigusr1 or 10.
func ParseSignal(text string) (string, error) {
	name := text
	if number, err := strconv.ParseUint(text, 10, 8); err == nil {
		name = unix.SignalName(syscall.Signal(number))
	}
	name, err := model.ParseSignal(name)
	if err != nil || strings.Contains(name, ":") {
		return "", fmt.Errorf("Unknown job signal: %.40s (give one of %s)", text, strings.Join(model.Signals(), ", "))
	}
	return name, nil
}

// StepsTarget is the target of a signal that is for a job's steps: their srun, which passes it on.
const StepsTarget = "srun"
