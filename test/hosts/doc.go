// Package hosts tests docs/deploy.md and docs/operations.md by running their
// code blocks, as they stand, against the packages that `make dist` builds.
//
// Each machine is a set of Linux namespaces, with its own name, address, processes,
// users and files. Scripts in testdata stand in for ssh and systemctl.
//
// The tests need root and iproute2, and are skipped unless DROVER_TEST_DIST names
// the folder of the packages. `make test-services` runs them.
package hosts
