// Package vm tests the .deb in a Debian guest under qemu, which has what no namespace can give: systemd as
// init, cgroup v2 with its controllers, and a reboot. `make test-vm` runs it.
package vm
