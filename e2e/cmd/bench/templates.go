package main

import (
	"errors"
	"time"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// templatesAgainstPulls rotates two sources, each of which feeds a target in every namespace.
func templatesAgainstPulls(b *bench) {
	b.onBoth(func(b *bench) {
		b.newCluster(referrers)
		b.parallel(referrers, func(i int) error {
			return errors.Join(b.put(fixture.Secret(target(i)+"/pulled", nil, pullFrom, "source/pulled")),
				b.put(fixture.Secret(target(i)+"/built", nil, pullFrom, "db=source/built", "keyferry.io/template", "value: postgres://app:$(db.value|url)@db/"+target(i))))
		})
		b.startDaemon()
		b.rotatingPulled("built").work()
		b.rotatingPulled("pulled").work()
	})
	var times comparison
	for run := range b.shortRuns() {
		built, pulled := b.swapped(run)
		times.takeTurns(built.rotatingPulled("built"), pulled.rotatingPulled("pulled"))
	}
	b.reportRatio("Rotation to 1000 templates, against 1000 pulls", 1.2, times)
}

func (b *bench) rotatingPulled(name string) side {
	b.awaitLastEvent()
	return b.writing(secretsNamed(name), referrers, func() error {
		return b.put(fixture.Secret("source/"+name, payload(64), allowPull, "target-*"))
	})
}

// awaitLastEvent keeps the Events of one rotation from being sent during the next.
func (b *bench) awaitLastEvent() {
	for last := -1.0; ; time.Sleep(time.Second) {
		writes, _ := b.requests()
		if writes == last {
			return
		}
		last = writes
	}
}
