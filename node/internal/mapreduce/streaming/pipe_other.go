//go:build !linux

package streaming

// ioctlUnread is FIONREAD on macOS and the BSDs.
const ioctlUnread = 0x4004667f

func widenPipe(int) {}
