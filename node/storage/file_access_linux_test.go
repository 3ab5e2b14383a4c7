package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// aclFor encodes a list by which the owner and one other user may read and write, and nobody else.
func aclFor(uid uint32) []byte {
	type entry struct {
		Tag, Permissions uint16
		ID               uint32
	}
	const owner, user, group, mask, others, noID = 1, 2, 4, 16, 32, 1<<32 - 1
	acl, _ := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, []entry{{owner, 6, noID}, {user, 6, uid}, {group, 0, noID}, {mask, 6, noID}, {others, 0, noID}})
	return acl
}

func TestAReplacedFileHasItsOwnACLAndNotItsFolders(t *testing.T) {
	dir := t.TempDir()
	wanted := map[string][]byte{"listed": aclFor(1001), "plain": nil}
	for name := range wanted {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o660))
	}
	err := unix.Setxattr(filepath.Join(dir, "listed"), aclAttribute, wanted["listed"], 0)
	if errors.Is(err, unix.ENOTSUP) {
		t.Skip("this file system has no access control lists")
	}
	must(t, errors.Join(err, unix.Setxattr(dir, "system.posix_acl_default", aclFor(1002), 0)))

	folder := Local(dir)
	defer folder.Close()
	for name, want := range wanted {
		old, err := folder.Stat(t.Context(), name)
		must(t, err)
		_, err = folder.Replace(t.Context(), name, old, func(io.Writer) error { return nil })
		must(t, err)
		got := make([]byte, 100)
		n, _ := unix.Getxattr(filepath.Join(dir, name), aclAttribute, got)
		if got = got[:max(n, 0)]; !bytes.Equal(got, want) {
			t.Errorf("%s has the list %x, want %x", name, got, want)
		}
	}
}
