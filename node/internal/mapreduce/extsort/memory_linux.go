package extsort

import "golang.org/x/sys/unix"

// smallSortBytes is how much at the start of a Buffer keeps normal pages, so that a small task
// does not pay for a huge one.
const smallSortBytes = 2 << 20

// preferHugePages spares a large sort most of its page faults and TLB misses. It is
// only for speed, so it may fail.
func preferHugePages(memory []byte) {
	if len(memory) > smallSortBytes {
		_ = unix.Madvise(memory[smallSortBytes:], unix.MADV_HUGEPAGE)
	}
}
