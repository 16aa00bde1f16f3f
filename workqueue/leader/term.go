package leader

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"
)

// This file keeps a leader from writing once its last renewal is too old. The elector alone
// cannot: a process that was paused goes on until a renewal has failed, and by then another leads.

// ErrLapsed stops a write.
var ErrLapsed = errors.New("the Lease was not renewed in time, so another replica may lead")

// Term is the time for which this replica may write. The zero Term has none yet.
type Term struct {
	until atomic.Pointer[time.Time]
}

// Extend gives the right until then.
func (h *Term) Extend(until time.Time) {
	h.until.Store(&until)
}

// HasLapsed reports whether the Term gave the right, and no longer does.
func (h *Term) HasLapsed() bool {
	until := h.until.Load()
	return until != nil && !time.Now().Before(*until)
}

type termKey struct{}

// Under returns a context whose writes need the Term. With nil they need none.
func Under(ctx context.Context, term *Term) context.Context {
	return context.WithValue(ctx, termKey{}, term)
}

// Check returns ErrLapsed if ctx may no longer write.
func Check(ctx context.Context) error {
	if term, _ := ctx.Value(termKey{}).(*Term); term != nil && term.HasLapsed() {
		return ErrLapsed
	}
	return nil
}

// Guard checks each request as it leaves, which is after any wait for a rate limit or a retry.
func Guard(next http.RoundTripper) http.RoundTripper {
	return guard{next}
}

type guard struct {
	next http.RoundTripper
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := Check(request.Context()); err != nil {
		return nil, err
	}
	return g.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections.
func (g guard) WrappedRoundTripper() http.RoundTripper {
	return g.next
}
