package accounts

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestSweepFromAPrivateHome(t *testing.T) {
	l := startLab(t)
	ann := l.addUser("ann", annUID, "--account", "ann")
	ann.expect(`drover run --shell -- 'id -u; id -G; echo $USER $HOME $PWD'`, fmt.Sprint(annUID, annUID, teamGID, " ann ", l.path("ann"), " ", l.path("ann")))

	// The program is found only through the PATH of an "activated" environment.
	ann.expect(`mkdir -p venv/bin; printf '#!/bin/sh\necho $1 $VIRTUAL_ENV ${DROVER_KEY-nokey} $DROVER_TASK $COLOUR; date >$DROVER_OUT/f' >venv/bin/train; chmod +x venv/bin/train
		export VIRTUAL_ENV=venv PATH=$PWD/venv/bin:$PATH DROVER_TASK=9 COLOUR=red
		umask 027
		drover run --inherit-env --env COLOUR=blue --array 1-2 --output out -- train {}
		stat -c '%u %a' out out/part-00001 out/00001 out/00001/f`,
		"1 venv nokey 1 blue  2 venv nokey 2 blue  3001 750  3001 640  3001 750  3001 640")
	if status := l.Run("job", "status", "2", "--json"); strings.Contains(status, "/venv/bin") {
		t.Errorf("the inherited environment is shown:\n%s", status)
	}
}

func TestRetryInheritsTheEnvironmentAgain(t *testing.T) {
	l := startLab(t)
	l.Set("retire.check=1s", "retire.after=1s")
	ann := l.addUser("ann", annUID, "--account", "ann")
	ann.sh(`GONE=1 drover run --inherit-env --shell -- 'echo ${GONE-unset} $FIXED; test -n "$FIXED"'`).Expect(1)
	scenario.WaitFor(t, "the jobs in memory", func() int { return l.Status().FinishedJobs }, 0)
	expectText(t, ann.sh(`drover job retry 1`).Expect(2).Stderr, "--inherit-env")
	expectText(t, l.Go("job", "retry", "1", "--inherit-env").Expect(2).Stderr, "would see your whole environment")
	retry := ann.sh(`drover job output $(FIXED=yes drover job retry 1 --inherit-env --wait)`).Expect(0)
	expectText(t, retry.Stdout+retry.Stderr, "unset yes\n", "your environment lacks: GONE\n")
}

func TestOneUsersTaskReachesNothingOfAnothers(t *testing.T) {
	l := startLab(t)
	ann := l.addUser("ann", annUID, "--account", "ann")
	job := strings.TrimSpace(ann.sh(`echo data >input; TOKEN=hush drover submit --secret TOKEN --file input --shell -- 'echo $$ $PPID $PWD $TMPDIR $DROVER_OUT; exec sleep 600'`).Expect(0).Stdout)
	var hers []string
	harness.Eventually(t, func() error {
		if hers = strings.Fields(l.Go("job", "logs", job, "1", "--stdout").Wait().Stdout); len(hers) != 5 {
			return fmt.Errorf("her task has printed %q", hers)
		}
		return nil
	})

	// Each line is one way in, and prints its name if it works.
	tries := fmt.Sprintf(`exec 2>/dev/null
		grep -q hush /proc/%[1]s/environ && echo secret
		kill -0 %[1]s && echo task
		kill -0 %[2]s && echo runner
		test -r %[3]s/input && echo shipped
		test -w %[4]s && echo tmp
		test -w %[5]s && echo out
		test -w %[6]s && echo home
		test -x %[7]s/tasks/spool && echo logs
		true`, hers[0], hers[1], hers[2], hers[3], hers[4], l.path("ann"), l.Node("t1").Data)
	l.addUser("bob", bobUID, "--account", "bob")
	l.addUser("cat", 0)
	for user, want := range map[string]string{"ann": "secret task runner shipped tmp out home", "bob": "", "cat": "", "keys/admin": ""} {
		got := l.Run("run", "--key", l.path(user+".key"), "--scratch", "--shell", "--", tries)
		scenario.ExpectEqual(t, "what a task of "+user+" reaches", strings.Join(strings.Fields(got), " "), want)
	}
	expectText(t, l.Go("user", "update", "ann", "--account", "none").Expect(2).Stderr, "are running as ann")
	scenario.ExpectEqual(t, "the warnings", len(l.Status().Warnings), 0)
}

func TestPrivateUID(t *testing.T) {
	l := startLab(t)
	bob := l.addUser("bob", bobUID)
	scenario.ExpectEqual(t, "the admin's uid", l.Run("run", "--scratch", "--", "id", "-u"), "2100000000\n")
	bob.expect(`drover run --scratch --shell -- 'id -u; id -G; echo $USER; touch $HOME/cache'`, "2100000001 2100000001 bob")

	advice := []string{"drover user update bob --account", "--scratch", "job output --to"}
	expectText(t, bob.sh(`drover run -- true`).Expect(1).Stderr, advice...)
	expectText(t, bob.sh(`drover run --scratch --output out -- true`).Expect(1).Stderr, advice...)

	l.Run("user", "update", "bob", "--account", "bob")
	bob.expect(`drover job output $(drover job retry 3 --wait); drover run -- id -u`, fmt.Sprint(bobUID))
	l.Run("user", "update", "bob", "--account", "none")
	bob.expect(`drover run --scratch --shell -- 'id -u; ls $HOME'`, "2100000001 cache")
}

func TestOutputBelowTmpIsOpenOnlyToItsJob(t *testing.T) {
	l := startLab(t)
	harness.Must(t, os.Mkdir(l.path("tmp"), 0o777))
	harness.Must(t, os.Chmod(l.path("tmp"), 0o777|os.ModeSticky))
	ann, bob := l.addUser("ann", annUID, "--account", "ann"), l.addUser("bob", bobUID)
	ann.expect(`umask 0; cd ../tmp; drover run --output hers -- true; stat -c '%u %a' hers hers/*`, "3001 775  3001 664  3001 664")

	// Bob's tasks are another uid than his shell, and yet both can use the folder.
	bob.expect(`umask 077; cd ../tmp; printf 'b\na\n' >in; chmod 644 in
		drover run --scratch --output sweep --shell -- 'echo result >$DROVER_OUT/f'
		drover streaming -input in -output sorted -mapper cat -reducer cat
		cat sweep/00001/f sorted/part-00000`, "result a b")
	ann.expect(`cd ../tmp; for f in sweep sorted; do test -r $f -o -w $f -o -x $f || echo closed; done`, "closed closed")
	bob.expect(`cd ../tmp; rm -r sweep sorted; ls`, "hers in")
}

func TestTrackerTakesOnlyAccountsThatItMayUse(t *testing.T) {
	l := startLab(t)
	l.addAccount("alias", annUID)
	l.addAccount("squatter", 2100000002)
	l.addUser("ann", annUID, "--account", "ann").expect(`drover run -- true`, "")
	l.addUser("dan", 0)
	job := l.Submit("--key", l.path("dan.key"), "--on-lost", "fail", "--scratch", "--", "id", "-un")
	l.awaitWhy(job, "their private uid 2100000002 is the id of squatter")

	expectText(t, l.Go("user", "update", "dan", "--account", "root").Expect(2).Stderr, "cannot run as root")
	expectText(t, l.Go("user", "update", "dan", "--account", "ann").Expect(2).Stderr, "two users cannot share")
	for _, step := range [][2]string{{"daemon", "daemon is a system account"}, {"alias", "only another name for the account ann"}, {"dan", "there is no account dan"}} {
		l.Run("user", "update", "dan", "--account", step[0])
		l.awaitWhy(job, step[1])
	}
	l.Run("run", "--scratch", "--", "true") // others go on

	l.addAccount("dan", 3004)
	scenario.ExpectEqual(t, "the output, once the account is there", l.Run("job", "output", job), "dan\n")
	scenario.ExpectEqual(t, "its attempts", len(l.Tasks(job)[0].Attempts), 1)
}

func TestSharedAccountIsAWarning(t *testing.T) {
	l := newLab(t)
	l.Node("t1").Flags = append(l.Node("t1").Flags, "--run-as", "bob")
	l.StartAll()
	scenario.ExpectEqual(t, "the admin's uid", l.Run("run", "--scratch", "--", "id", "-u"), fmt.Sprintln(bobUID))
	scenario.ExpectEqual(t, "the warnings with one user", len(l.Status().Warnings), 0)
	l.addUser("ann", annUID, "--account", "ann").expect(`drover run --scratch -- id -u`, fmt.Sprint(bobUID))
	expectText(t, strings.Join(l.Status().Warnings, "\n"), "share the account bob")
}

func TestTrackerThatIsNotRootServesItsOwnerAndAdmins(t *testing.T) {
	l := newLab(t)
	tracker, id := l.Node("t1"), fmt.Sprint(annUID)
	l.Spawn(exec.Command("chown", "-R", id, l.Keys)).Expect(0)
	tracker.Binary, tracker.Data = l.binary, l.path("ann/tracker")
	tracker.Launcher = append(tracker.Launcher, "setpriv", "--reuid", id, "--regid", id, "--clear-groups")
	l.StartAll()

	l.addUser("bob", bobUID, "--account", "bob")
	l.addUser("boss", 0, "--role", "admin")
	job := l.Submit("--key", l.path("bob.key"), "--scratch", "--", "true")
	l.addUser("ann", annUID, "--account", "ann").expect(`drover run -- id -u`, id)
	for _, key := range []string{"boss.key", "keys/admin.key"} {
		scenario.ExpectEqual(t, "the uid with "+key, l.Run("run", "--key", l.path(key), "--scratch", "--", "id", "-u"), id+"\n")
	}
	l.awaitWhy(job, "the tracker is not root")

	// Nor is she let into the output of a job that her tracker will not run.
	harness.Must(t, os.Chmod(l.path("bob"), 0o755))
	person{l, "bob", bobUID}.expect(`umask 077; drover submit --output out -- true >/dev/null`, "")
	person{l, "ann", annUID}.expect(`test -x ../bob/out || echo closed`, "closed")
}

func TestTasksStartAlikeHoweverTheTrackerWasStarted(t *testing.T) {
	l := newLab(t)
	tracker := l.Node("t1")
	tracker.Data = l.path("not/yet/made")
	tracker.Launcher = slices.Concat(tracker.Launcher, []string{"env", "--ignore-signal", "--block-signal=USR1,USR2,HUP,ALRM", "sh", "-c", `umask 077; exec "$@"`, "sh"})
	l.StartAll()
	ann := l.addUser("ann", annUID, "--account", "ann")
	ann.expect(`drover run -- grep -E '^Sig(Blk|Ign)' /proc/self/status`, "SigBlk: 0000000000000000 SigIgn: 0000000000000000")
	ann.expect(`umask 002; drover run --shell -- 'umask; cat /proc/self/oom_score_adj'`, "0002 1000")
}
