package cluster

import "testing"

func TestALateGreetingDoesNotReplaceANewerOne(t *testing.T) {
	const id = "jt2/nonce"
	book := newAddressBook(nil)
	for _, step := range []struct {
		name      string
		greeting  greeting
		replaying bool
	}{
		{"the first greeting", greeting{ID: id, Run: 7, Serial: 1, Replaying: true}, true},
		{"the end of the replay", greeting{ID: id, Run: 7, Serial: 3}, false},
		{"a greeting that was overtaken", greeting{ID: id, Run: 7, Serial: 2, Replaying: true}, false},
		{"a restart", greeting{ID: id, Run: 4, Serial: 1, Replaying: true}, true},
	} {
		if book.note(step.greeting); book.get(id).Replaying != step.replaying {
			t.Errorf("after %s, Replaying is %v", step.name, !step.replaying)
		}
	}
}
