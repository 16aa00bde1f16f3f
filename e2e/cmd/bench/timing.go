package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

type samples []float64

func (s samples) median() float64 {
	return slices.Sorted(slices.Values(s))[len(s)/2]
}

// over divides each run by the same run of other.
func (s samples) over(other samples) samples {
	ratios := make(samples, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

// spread says where the true median lies with 95% confidence, whatever the distribution. For under nine samples that is their whole range.
func (s samples) spread() string {
	sorted, n := slices.Sorted(slices.Values(s)), float64(len(s))
	outside := max(0, int(math.Round(n/2-0.98*math.Sqrt(n)))-1)
	return fmt.Sprintf("%.2f to %.2f", sorted[outside], sorted[len(s)-1-outside])
}

// shortRuns is for a workload of about a second, whose single times vary by more than a budget's margin.
func (b *bench) shortRuns() int {
	return 5 * b.runs
}

// growth is how many times the median of large is that of small.
func growth(small, large samples) float64 {
	return large.median() / small.median()
}

// reportRatio takes the seconds of runs that alternated.
func (b *bench) reportRatio(workload string, limit float64, keyferry, other samples, remarks ...string) {
	ratios := keyferry.over(other)
	detail := fmt.Sprintf("%s over %d pairs; %.3g s against %.3g s", ratios.spread(), len(ratios), keyferry.median(), other.median())
	b.report(workload, ratios.median(), limit, "×", strings.Join(append([]string{detail}, remarks...), "; "))
}

// measure first has the API server collect its garbage. Otherwise a collection
// that one side has earned falls into the other's time.
func (b *bench) measure(into *samples, t targets, n int, change func() error) {
	arrivals := b.watchFor(t)
	defer arrivals.stop()
	b.must(b.cluster.Admin.Client.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(b.ctx).Error())
	time.Sleep(250 * time.Millisecond)
	*into = append(*into, arrivals.time(n, change))
}

func (b *bench) timeBare(into *samples, t targets, n, writers int, write func(i int) error) {
	b.measure(into, t, n, func() error { return cluster.ParallelOn(b.ctx, writers, n, write) })
}

func (b *bench) timeDaemon(into *samples, t targets, n int, change func() error) {
	b.must(b.daemon.Idle(b.ctx))
	b.measure(into, t, n, change)
}

// inTurn starts each run with another side, so that none always has the fresher server.
func inTurn(run int, sides ...func()) {
	for i := range sides {
		sides[(run+i)%len(sides)]()
	}
}
