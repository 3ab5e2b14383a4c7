package storage

import (
	"cmp"
	"errors"

	"github.com/colinmarc/hdfs/v2"
)

// aclException is a namenode's answer to any call about access control lists, if those are switched off.
const aclException = "org.apache.hadoop.hdfs.protocol.AclException"

// copyAccess gives a new file the access rights of the one at path, which from describes.
func (c *hdfsClient) copyAccess(to, path string, from *Entry) error {
	if err := c.Chmod(to, from.permissionsAfter(cmp.Or(c.Chown(to, "", from.Group), c.copyACL(to, path)))); err != nil {
		return err
	}
	_ = c.Chown(to, from.Owner, "") // only the superuser may
	return nil
}

// copyACL replaces the access control list that a new file has inherited from its folder. The list grants
// nothing until the mode is set, since the group's bits of the mode are its mask.
func (c *hdfsClient) copyACL(to, path string) error {
	old, err := c.GetAclStatus(path)
	if remote := hdfs.Error(nil); errors.As(err, &remote) && remote.Exception() == aclException {
		return nil
	} else if err != nil {
		return err
	}
	// The namenode leaves out the entries that the mode holds.
	entries := []hdfs.AclEntry{{Type: hdfs.AclGroupEntry}}
	if len(old.Entries) > 0 {
		entries = append([]hdfs.AclEntry{{Type: hdfs.AclMaskEntry}}, old.Entries...)
	}
	return c.SetAcl(to, append(entries, hdfs.AclEntry{Type: hdfs.AclUserEntry, Permissions: 6}, hdfs.AclEntry{Type: hdfs.AclOtherEntry}))
}
