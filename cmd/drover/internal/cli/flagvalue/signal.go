package flagvalue

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// ParseSignal is model.ParseSignal, and also takes a signal's number on this machine.
func ParseSignal(text string) (string, error) {
	digits, _, _ := strings.Cut(text, ":")
	if number, err := strconv.ParseUint(digits, 10, 8); err == nil && unix.SignalName(syscall.Signal(number)) != "" {
		text = unix.SignalName(syscall.Signal(number)) + text[len(digits):]
	}
	return model.ParseSignal(text)
}

// A warningFlag sets the warning of some controls from SIGNAL@DURATION, or removes it with "none".
type warningFlag struct{ controls *model.Controls }

func (w warningFlag) Set(text string) error {
	if strings.EqualFold(text, "none") {
		w.controls.WarnSignal, w.controls.WarnBeforeMs = new(""), new(int64(0))
		return nil
	}
	signal, before, ok := strings.Cut(text, "@")
	if !ok {
		return errors.New("give a signal and how long before the time limit to send it, such as USR1@5m, or none")
	}
	name, err := ParseSignal(signal)
	if err != nil {
		return err
	}
	beforeMS, err := parseMilliseconds(before)
	if err != nil {
		return fmt.Errorf("after the @, %w", err)
	}
	w.controls.WarnSignal, w.controls.WarnBeforeMs = &name, &beforeMS
	return nil
}

func (w warningFlag) String() string {
	if w.controls.GetWarnSignal() == "" {
		return ""
	}
	return w.controls.GetWarnSignal() + "@" + model.FormatDuration(time.Duration(w.controls.GetWarnBeforeMs())*time.Millisecond)
}

func (warningFlag) Type() string { return "SIGNAL@DURATION" }
