package outdir

import (
	"os"
	"slices"
)

// Admit lets some Unix users write in an output folder that the caller has claimed, and nobody
// else. It adds them to the folder's POSIX ACL, and to the one that new files inherit. The caller is
// added too, and so can read and remove what the others write.
//
// It does what it can. Where there are no such ACLs, the users may still get in through a group,
// and otherwise their tasks fail with a message that says so.
func (d *Dir) Admit(uids []uint32) {
	self := uint32(os.Geteuid())
	if uids = slices.DeleteFunc(slices.Clone(uids), func(uid uint32) bool { return uid == self || uid == 0 }); len(uids) == 0 {
		return
	}
	for _, name := range []string{"", temporary, d.staging} {
		if path, isLocal := d.localPath(name); isLocal {
			_ = addToACLs(path, append(uids, self))
		}
	}
}
