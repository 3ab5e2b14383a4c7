package accounts

import "testing"

func TestSlurmCommandsOfTwoUsers(t *testing.T) {
	l := startLab(t)
	ann := l.addUser("ann", annUID, "--account", "ann")
	// Drover knows bob by another name than Unix does.
	l.appendTo("bob.key", l.Run("user", "add", "robert", "--account", "bob"))
	bob := person{l, "bob", bobUID}

	// Her job writes in her private home as her, and reaches the cluster with her key to requeue itself.
	ann.expect(`export USER=ann; drover slurm sbatch --parsable --wait --open-mode append -o out --wrap '
		[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; exec sleep 600; }
		srun id -u'
		cat out; stat -c %u out`, "1 3001 3001")

	// A job cannot be made to write where its user cannot.
	bob.sh(`drover slurm sbatch --wait -o ../ann/out --wrap true`).Expect(1)
	expectText(t, bob.sh(`drover job why 2`).Expect(0).Stdout, "../ann/out: Permission denied")

	ann.expect(`drover slurm sbatch --parsable --hold -J same --wrap true`, "3")
	bob.expect(`drover slurm sbatch --parsable --hold -J same --wrap true`, "4")
	ann.expect(`export USER=ann; for filter in --me '-u bob' '-u robert'; do drover slurm squeue -h $filter -o '%i %u'; done`, "3 ann 4 bob 4 bob")
	ann.expect(`drover slurm sacct -nX -o JobID; drover slurm sacct -nX -o JobID --allusers`, "1 3  1 2 3 4")

	for _, command := range []string{"scancel 3", "scancel -u ann", "scontrol release 3"} {
		expectText(t, bob.sh("drover slurm "+command).Expect(1).Stderr, "belongs to ann")
	}
	l.Run("slurm", "scancel", "--name", "same") // as the admin
	bob.expect(`drover slurm squeue -h -o %i; drover slurm scancel --name same; drover slurm squeue -h -o %i`, "3 4  3")
}
