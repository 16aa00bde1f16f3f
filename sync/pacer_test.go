package sync

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

func TestSecondWriteWaitsForTheEchoOfTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer, key := newPacer(), plan.Key{}
		p := plan.Plan{Intent: 1, Seen: &informers.Object{}, Steps: []plan.Step{{Write: func(context.Context) error { return nil }}}}
		fixture.Equal(t, "the first wait", pacer.wait(key, p), 0)
		pacer.achieved(key, true)
		fixture.Equal(t, "the wait on the same version", pacer.wait(key, p), echoTimeout)
		p.Seen = &informers.Object{}
		fixture.Equal(t, "the wait on the next version", pacer.wait(key, p), 0)
	})
}
