package main

import (
	"errors"
	"time"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// templatesAgainstPulls rotates two sources in turn, each of which feeds a target in every namespace.
func templatesAgainstPulls(b *bench) {
	const pullFrom = "keyferry.io/pull-from"
	b.newCluster(referrers)
	b.parallel(referrers, func(i int) error {
		return errors.Join(b.put(fixture.Secret(target(i)+"/pulled", nil, pullFrom, "source/pulled")),
			b.put(fixture.Secret(target(i)+"/built", nil, pullFrom, "db=source/built", "keyferry.io/template", "value: postgres://app:$(db.value|url)@db/"+target(i))))
	})
	b.startDaemon()
	rotate := func(into *samples, name string) {
		b.timeDaemon(into, secretsNamed(name), referrers, func() error {
			return b.put(fixture.Secret("source/"+name, payload(64), "keyferry.io/allow-pull", "target-*"))
		})
		// The Events of one rotation must not be sent during the next.
		for last := -1.0; ; time.Sleep(time.Second) {
			writes, _ := b.requests()
			if writes == last {
				return
			}
			last = writes
		}
	}
	var built, pulled, warmUp samples
	rotate(&warmUp, "built")
	rotate(&warmUp, "pulled")
	for run := range b.shortRuns() {
		inTurn(run, func() { rotate(&built, "built") }, func() { rotate(&pulled, "pulled") })
	}
	b.reportRatio("Rotation to 1000 templates, against 1000 pulls", 1.2, built, pulled)
}
