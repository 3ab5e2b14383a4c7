package fsm_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/drover/drover/fsm/model"
)

// What admins do in transcripts.

const admin = "root"

func (s *story) kill(t *testing.T, what string) {
	kill := &model.KillTask{By: admin}
	switch {
	case !strings.Contains(what, "/"):
		s.narrate(s.do(killJob(parseJob(t, what))))
		return
	case strings.Contains(what, "."):
		kill.Attempt = new(parseAttempt(t, what).Number)
	default:
		what += ".0"
	}
	task := parseAttempt(t, what).Task
	kill.Job, kill.Task = uint64(task.Job), task.Index
	s.narrate(s.do(&model.Command{Kind: &model.Command_KillTask{KillTask: kill}}))
}

func (s *story) administer(d *datadriven.TestData) {
	command, subject := new(model.Command), d.CmdArgs[0].Key
	switch d.Cmd {
	case "drain":
		command.Kind = &model.Command_DrainTrackers{DrainTrackers: &model.DrainTrackers{Trackers: []string{subject}, Now: d.HasArg("now"), By: admin}}
	case "forget":
		command.Kind = &model.Command_ForgetTracker{ForgetTracker: &model.ForgetTracker{Tracker: subject, By: admin}}
	case "resume":
		command.Kind = &model.Command_ResumeTrackers{ResumeTrackers: &model.ResumeTrackers{Trackers: []string{subject}, By: admin}}
	case "safemode":
		command.Kind = &model.Command_SetSafeMode{SetSafeMode: &model.SetSafeMode{On: subject == "enter", By: admin}}
	case "add-user":
		command.Kind = &model.Command_AddUser{AddUser: &model.User{Name: subject, Role: "user", Fingerprint: []byte(list(d, "key")[0]), AddedBy: admin}}
	case "revoke":
		command.Kind = &model.Command_RevokeUser{RevokeUser: &model.RevokeUser{Fingerprint: []byte(subject), By: admin}}
	}
	s.narrate(s.do(command))
}

func (s *story) takeBackup(t *testing.T) {
	var file bytes.Buffer
	if err := s.View().Backup(&file); err != nil {
		t.Fatal(err)
	}
	s.backup = file.Bytes()
	s.say("backup taken")
}

// loseCluster leaves jobtrackers with empty disks, and trackers as they were.
func (s *story) loseCluster(t *testing.T, d *datadriven.TestData) {
	s.replicas = &replicas{FSM: newFSM(t), t: t, now: s.now}
	if !d.HasArg("first-format") {
		s.raiseFormat()
	}
	s.say("the state is empty")
}

func (s *story) restore(d *datadriven.TestData) {
	restore, file := &model.Restore{Token: d.Pos, By: admin, HistoryWriter: d.Pos}, s.backup
	for _, key := range list(d, "key") {
		restore.Key = []byte(key)
	}
	if d.HasArg("cut") {
		file = file[:len(file)/2]
	}
	for piece := range slices.Chunk(file, 100) {
		chunk := &model.Chunk{Data: piece}
		s.do(&model.Command{Kind: &model.Command_PutChunk{PutChunk: chunk}})
		restore.Snapshot = append(restore.Snapshot, chunk.Ref())
	}
	s.narrate(s.do(&model.Command{Kind: &model.Command_Restore{Restore: restore}}))
}

func (s *story) listKeys() {
	for key, user := range s.View().Users() {
		state := "works"
		if user.RevokedBy != "" {
			state = "is revoked"
		} else if s.View().KeySuspended(key) {
			state = "is suspended"
		}
		s.say("key %s of %s %s", key, user.Name, state)
	}
}
