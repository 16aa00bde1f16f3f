package main

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

// roundTrip is about that between a node and the API server of a managed cluster.
const roundTrip = 20 * time.Millisecond

// delayedFanOut is the fan-out to 1,000 namespaces over a slow link. A pause does not stop the packets in flight, on either side.
func delayedFanOut(b *bench) {
	const n = 1000
	b.onBoth(func(b *bench) {
		b.newCluster(n)
		direct := b.cluster.Keyferry.Config
		listener, err := new(net.ListenConfig).Listen(b.ctx, "tcp", cluster.FreeAddress())
		b.must(err)
		go b.serveDelayed(listener, strings.TrimPrefix(direct.Host, "https://"))
		b.cluster.Keyferry, err = b.cluster.KeyferryThrough("https://"+listener.Addr().String(), direct.CAData)
		b.must(err)
	})
	b.timeFanOut(n, bareYardstick, fmt.Sprintf(" over a round trip of %s", roundTrip))
}

func (b *bench) serveDelayed(listener net.Listener, server string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := new(net.Dialer).DialContext(b.ctx, "tcp", server)
		b.must(err)
		go copyDelayed(near, far)
		go copyDelayed(far, near)
	}
}

// copyDelayed passes each piece on after half a round trip, however many are in flight.
func copyDelayed(from, to net.Conn) {
	type piece struct {
		bytes []byte
		due   time.Time
	}
	inFlight := make(chan piece, 4096)
	go func() {
		defer close(inFlight)
		for buffer := make([]byte, 64*kib); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- piece{bytes.Clone(buffer[:n]), time.Now().Add(roundTrip / 2)}
		}
	}()
	defer to.Close()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.bytes) // A connection that has ended also ends the other direction.
	}
}
