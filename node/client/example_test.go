package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
)

// Run a hundred tasks, and print their output in order as it comes.
func Example() {
	if err := factorize(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func factorize(ctx context.Context) error {
	key, err := identity.Load("keys/admin.key")
	if err != nil {
		return err
	}
	c, err := client.New(client.Config{Addrs: []string{"jt1:7420", "jt2:7420", "jt3:7420"}, Key: key})
	if err != nil {
		return err
	}
	defer c.Close()

	sweep := jobspec.New("factor", "{}")
	if err := sweep.SetArray("1-100"); err != nil {
		return err
	}
	// With a key, running this program again finds the same job.
	submitted, err := c.Submit(ctx, sweep, "factors-to-100")
	if err != nil {
		return err
	}

	job, err := c.Follow(ctx, submitted.Job, func(job *api.Job, tasks []*api.Task) error {
		for _, task := range tasks {
			stdout := client.Output{Job: job.Id, Task: task.Number, Attempt: task.Attempts[len(task.Attempts)-1]}
			if err := c.ReadOutput(ctx, os.Stdout, stdout); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	fmt.Println(job.Id, job.State)
	return nil
}
