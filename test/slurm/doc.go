// Package slurm holds Drover's Slurm commands to what real Slurm prints and returns.
// README.md describes the cases.
package slurm
