package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/drover/drover/test/harness"
)

// delay holds each packet that the router forwards, and that matches any of some nftables
// expressions, for a random time within bounds. Packets therefore overtake each other.
//
// Not every kernel has netem. So the router marks these packets and routes them into a
// TUN device, from which a relay in this process takes them and later puts them back.
func (s *Site) delay(least, most time.Duration, matches ...string) (heal func()) {
	s.relays++
	mark := fmt.Sprint(1000 + s.relays) // and the number of a routing table
	device, err := openTUN("relay" + mark)
	harness.Must(s.t, err)
	s.t.Cleanup(func() { device.Close() })
	go relay(device, least, most)

	s.shell(`ip link set "relay$1" up; ip route add default dev "relay$1" table "$1"; ip rule add fwmark "$1" table "$1"`, mark)
	unmark := s.filter(`iifname != "relay*" meta mark set `+mark, matches)
	return func() {
		unmark()
		s.shell(`ip rule delete fwmark "$1"`, mark)
		time.AfterFunc(2*most, func() { device.Close() }) // the packets under way still arrive
	}
}

// relay writes each packet back after a delay, until the device is closed.
func relay(device *os.File, least, most time.Duration) {
	buffer := make([]byte, 1<<16)
	for {
		size, err := device.Read(buffer)
		if err != nil {
			return
		}
		packet := slices.Clone(buffer[:size])
		time.AfterFunc(least+rand.N(most-least), func() {
			_, _ = device.Write(packet) // a network may lose it
		})
	}
}

// checkRelays returns why this machine cannot delay packets, or nil.
func checkRelays() error {
	device, err := openTUN("relay")
	if err != nil {
		return fmt.Errorf("it needs a TUN device: %w", err)
	}
	return device.Close()
}
