// Package clients runs real workflow tools against Drover's Slurm commands. It needs
// the sandbox that `make test-slurm` gives it, and is skipped elsewhere.
package clients
