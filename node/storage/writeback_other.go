//go:build !linux

package storage

import (
	"io"
	"os"
)

func withWriteback(file *os.File) io.Writer { return file }
