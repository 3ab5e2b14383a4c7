// Package accounts tests that users' tasks are kept apart. Its tests need root on Linux. The Unix
// accounts that they use exist only in their trackers' mount namespaces.
package accounts
