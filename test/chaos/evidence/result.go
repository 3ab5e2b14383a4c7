package evidence

import "fmt"

// Result is what an attempt prints. It names the attempt, so that another's output
// cannot pass for it.
func Result(key string, task, attempt int) string {
	return fmt.Sprintln(key, task, attempt)
}
