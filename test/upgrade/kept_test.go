package upgrade_test

import (
	"slices"
	"strings"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// kept is state that no step may change. It is read with the release's command line, whose
// output must stay the same to the byte.
type kept struct {
	c *cluster
	// jobs are retired, and each was stored by another mix of versions.
	jobs []keptJob
	// keyedJob is what keyedSubmit first created.
	keyedJob            string
	userKey, revokedKey string
	users               string
}

type keptJob struct {
	id      string
	answers map[string]string
}

var keyedSubmit = []string{"submit", "--idempotency-key", "made by the release", "--", "true"}

// newKept creates the state, while the whole cluster and its command line are the release's.
func newKept(c *cluster) *kept {
	c.t.Helper()
	k := &kept{c: c, keyedJob: c.Run(keyedSubmit...), userKey: c.AddUser("ann", identity.User), revokedKey: c.AddUser("bob", identity.User)}
	c.Run("user", "revoke", "bob")
	k.users = c.Run("user", "list", "--json")
	c.Set("users.weights=ann=3")
	k.addJob()
	return k
}

func (k *kept) addJob() {
	c := k.c
	c.t.Helper()
	id := scenario.RunVariedJob(c.t, c.Cluster)
	c.awaitRetired(id)
	c.using(c.release, func() { k.jobs = append(k.jobs, keptJob{id, scenario.ReadBack(c.t, c.Cluster, id, "history")}) })
}

// expectSame reads everything back, but of the jobs only the first, which the release
// stored, and so many of the latest.
func (k *kept) expectSame(latest int) {
	c := k.c
	c.t.Helper()
	c.using(c.release, func() {
		for _, job := range slices.Concat(k.jobs[:1], k.jobs[max(1, len(k.jobs)-latest):]) {
			scenario.ExpectEqual(c.t, "the record of "+job.id, scenario.ReadBack(c.t, c.Cluster, job.id, "history"), job.answers)
		}
		scenario.ExpectEqual(c.t, "the users", c.Run("user", "list", "--json"), k.users)
		scenario.ExpectEqual(c.t, "a setting", strings.TrimSpace(c.Run("cluster", "config", "get", "users.weights")), "ann=3")
		c.Run("job", "list", "--key", k.userKey)
		c.Go("job", "list", "--key", k.revokedKey).Expect(2)
	})
	for _, cli := range []string{c.release, c.current} {
		scenario.ExpectEqual(c.t, "the job of a repeated key", c.goWith(cli, keyedSubmit...).Expect(0).Stdout, k.keyedJob)
	}
}

// expectRecordsIn checks what a backup holds of the kept jobs, in a cluster of the release.
func (k *kept) expectRecordsIn(restored *harness.Cluster) {
	k.c.t.Helper()
	for _, job := range k.jobs {
		for _, question := range []string{"tasks", "counters", "events"} {
			scenario.ExpectEqual(k.c.t, "the restored "+question+" of "+job.id, restored.Run("job", question, job.id, "--json"), job.answers[question])
		}
	}
}
