package storage

import (
	"cmp"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	aclAttribute      = "system.posix_acl_access"
	maxAttributeBytes = 64 << 10
)

// copyAccess gives a new file the access rights of the one at path, which from describes. It ignores errors:
// only root may give a file away, and some file systems have one mode for everything.
func copyAccess(to *os.File, path string, from *Entry) {
	uid, _ := strconv.Atoi(from.Owner) // entryOf wrote both
	gid, _ := strconv.Atoi(from.Group)
	groupErr := to.Chown(-1, gid)
	_ = to.Chmod(from.permissionsAfter(cmp.Or(groupErr, copyACL(to, path, groupErr == nil))))
	_ = to.Chown(uid, -1)
}

// copyACL replaces the access control list that a new file has inherited from its folder. In a file with such a list,
// the group's bits of the mode are the most that any entry grants. Without the list they would all go to the group.
func copyACL(to *os.File, path string, sameGroup bool) error {
	acl := make([]byte, maxAttributeBytes)
	if n, err := unix.Getxattr(path, aclAttribute, acl); err == nil && sameGroup {
		return unix.Fsetxattr(int(to.Fd()), aclAttribute, acl[:n], 0)
	}
	_ = unix.Fremovexattr(int(to.Fd()), aclAttribute) // there may be none
	return nil
}
