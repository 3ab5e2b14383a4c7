package executor

import (
	"testing"

	"github.com/drover/drover/fsm/model"
)

func TestAccountPassesToAnotherUserOnlyWhenNothingRunsAsIt(t *testing.T) {
	users := accountUsers{attempts: map[accountUser]int{}}
	ann, bob := &model.Account{User: "ann", Name: "lab"}, &model.Account{User: "bob", Name: "LAB"}
	first, _ := users.tryClaim(ann)
	second, ok := users.tryClaim(ann)
	if !ok {
		t.Fatal("ann's tasks cannot run side by side")
	}
	for _, release := range []func(){first, second} {
		if _, ok := users.tryClaim(bob); ok {
			t.Fatal("bob's task runs beside ann's")
		}
		release()
	}
	if _, ok := users.tryClaim(bob); !ok {
		t.Error("bob's task never runs")
	}
}
