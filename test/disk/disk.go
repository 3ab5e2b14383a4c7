// Package disk gives a real daemon a bad disk, with no help from the daemon: [Syncs]
// makes its fsyncs slow or stalls them, and a [Volume] can lose power. Both need Linux.
package disk
