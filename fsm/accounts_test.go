package fsm_test

import (
	"errors"
	"testing"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

func (r *replicas) addUser(name, account string) error {
	user := &model.User{Name: name, Fingerprint: []byte(name), Account: account}
	return r.do(&model.Command{Kind: &model.Command_AddUser{AddUser: user}})[0].Err
}

func (r *replicas) setAccount(user, name string) error {
	return r.do(&model.Command{Kind: &model.Command_SetAccount{SetAccount: &model.SetAccount{User: user, Name: name}}})[0].Err
}

// expectUIDs assigns those that are due, and compares the users' with the wanted ones.
func (r *replicas) expectUIDs(want map[string]uint32) {
	r.t.Helper()
	plan := r.plan()
	if plan.AssignUIDs(); plan.Entry() != nil {
		r.commit(plan.Entry())
	}
	for user, uid := range want {
		if got := r.View().Account(user).GetPrivateUid(); got != uid {
			r.t.Errorf("%s has the uid %d, want %d", user, got, uid)
		}
	}
}

func TestNoUIDIsGivenOutTwice(t *testing.T) {
	r := &replicas{FSM: newFSM(t), t: t}
	add := func(names ...string) {
		for _, name := range names {
			if err := r.addUser(name, ""); err != nil {
				t.Fatal(err)
			}
		}
	}
	setRange := func(uids string) {
		r.do(&model.Command{Kind: &model.Command_ChangeSetting{ChangeSetting: &model.ChangeSetting{Key: "users.private-uids", Value: &uids}}})
	}
	setRange("5000-5001")
	add("ann", "bob")
	r.expectUIDs(map[string]uint32{"admin": 0, "ann": 0}) // a jobtracker of format 1 could not apply the command

	r.raiseFormat()
	r.expectUIDs(map[string]uint32{"admin": 5000, "ann": 5001, "bob": 0})

	// Neither a revocation nor a move of the range frees a uid.
	r.do(&model.Command{Kind: &model.Command_RevokeUser{RevokeUser: &model.RevokeUser{Fingerprint: []byte("ann"), By: "admin"}}})
	setRange("4000-4999")
	r.expectUIDs(map[string]uint32{"ann": 5001, "bob": 4000})
	setRange("4000-9000")
	add("cat")
	r.expectUIDs(map[string]uint32{"cat": 5002})

	// The part of the log that a recovery loses may have assigned more.
	r.do(&model.Command{Kind: &model.Command_Recover{Recover: &model.Recover{HistoryWriter: "next"}}})
	add("dan")
	r.expectUIDs(map[string]uint32{"cat": 5002, "dan": 6003})
}

func TestTwoUsersNeverShareAnAccount(t *testing.T) {
	r := newReplicas(t)
	for _, step := range []struct {
		what      string
		got, want error
	}{
		{"the first to have it", r.addUser("ann", "lab"), nil},
		{"a new user", r.addUser("bob", "lab"), fsm.ErrConflict},
		{"that user, who was not added", r.setAccount("bob", "bob"), fsm.ErrNotFound},
		{"the founding admin, in another case", r.setAccount("admin", "LAB"), fsm.ErrConflict},
		{"giving it up", r.setAccount("ann", ""), nil},
		{"the next to have it", r.setAccount("admin", "lab"), nil},
	} {
		if !errors.Is(step.got, step.want) {
			t.Errorf("%s: got %v, want %v", step.what, step.got, step.want)
		}
	}
}
