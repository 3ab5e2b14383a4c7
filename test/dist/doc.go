// Package dist tests the ways in which Drover reaches its users: the packages, the
// files in deploy, `go install`, and the Go client as another module sees it.
//
// A test that needs more than Go runs only when DROVER_TEST_DIST names the folder
// of a `make dist` for this machine, as it does under `make test-services`.
package dist
