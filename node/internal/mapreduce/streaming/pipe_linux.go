package streaming

import "golang.org/x/sys/unix"

const ioctlUnread = unix.TIOCINQ

// pipeBytes lets either side work through several blocks before it waits for the other. More
// would soon use up Linux's per-user limit on pipe buffers, after which new pipes are tiny.
const pipeBytes = 256 << 10

// widenPipe is only for speed, so it may fail.
func widenPipe(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeBytes) }
