package outdir

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// The kernel stores an ACL in an extended attribute: a version, and then the entries, ordered by
// tag and id.
const aclVersion = 2

type aclEntry struct {
	Tag, Perm uint16
	ID        uint32
}

const (
	aclOwner = 0x01
	aclUser  = 0x02
	aclGroup = 0x04
	aclMask  = 0x10
	aclOther = 0x20
	aclNoID  = math.MaxUint32
)

// addToACLs gives users full access to a directory, and to all that is made in it later.
func addToACLs(dir string, uids []uint32) error {
	// Others may write to the parent, and so could put a link in the directory's place.
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil {
		return err
	}
	for _, attribute := range []string{"system.posix_acl_access", "system.posix_acl_default"} {
		entries, err := readACL(fd, attribute, uint16(info.Mode))
		if err != nil {
			return err
		}
		data, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, aclVersion), binary.LittleEndian, withUsers(entries, uids)) // the entries have a fixed size
		if err := unix.Fsetxattr(fd, attribute, data, 0); err != nil {
			return err
		}
	}
	return nil
}

// readACL returns the entries of an ACL or, if there is none, those that a mode stands for.
func readACL(fd int, attribute string, mode uint16) ([]aclEntry, error) {
	data := make([]byte, 64<<10) // the most that an attribute holds
	n, err := unix.Fgetxattr(fd, attribute, data)
	if errors.Is(err, unix.ENODATA) {
		return []aclEntry{{aclOwner, mode >> 6 & 7, aclNoID}, {aclGroup, mode >> 3 & 7, aclNoID}, {aclOther, mode & 7, aclNoID}}, nil
	} else if err != nil {
		return nil, err
	}
	entries := make([]aclEntry, (n-4)/binary.Size(aclEntry{}))
	_, err = binary.Decode(data[4:n], binary.LittleEndian, entries)
	return entries, err
}

// withUsers adds users with full access to an ACL. That widens its mask, so the old mask is first
// applied to the entries that it limited, and nobody else gains by it.
func withUsers(entries []aclEntry, uids []uint32) []aclEntry {
	mask := uint16(7)
	if i := slices.IndexFunc(entries, func(e aclEntry) bool { return e.Tag == aclMask }); i >= 0 {
		mask = entries[i].Perm
	}
	all := []aclEntry{{aclMask, 7, aclNoID}}
	for _, uid := range uids {
		all = append(all, aclEntry{aclUser, 7, uid})
	}
	for _, e := range entries {
		if e.Tag != aclOwner && e.Tag != aclOther {
			e.Perm &= mask
		}
		all = append(all, e)
	}
	// Of two entries for the same user, or two masks, the new one is first and stays.
	slices.SortStableFunc(all, func(a, b aclEntry) int { return cmp.Or(cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.ID, b.ID)) })
	return slices.CompactFunc(all, func(a, b aclEntry) bool { return a.Tag == b.Tag && a.ID == b.ID })
}
