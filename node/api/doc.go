// Package api defines Drover's Connect services. They speak protobuf, and plain
// JSON over HTTPS. Go programs will prefer package client, which finds the
// leader and retries.
package api

// BackupMagic is how every backup begins.
const BackupMagic = "drover backup\n"
