package main

import (
	"fmt"
	"math"
	"slices"
)

type samples []float64

func (s samples) median() float64 {
	return slices.Sorted(slices.Values(s))[len(s)/2]
}

func (s samples) mean() float64 {
	var sum float64
	for _, sample := range s {
		sum += sample
	}
	return sum / float64(len(s))
}

// ratios are of two figures of the same run.
type ratios []float64

// over divides each run by the same run of other.
func (s samples) over(other samples) ratios {
	r := make(ratios, len(s))
	for i := range s {
		r[i] = s[i] / other[i]
	}
	return r
}

// mean is the geometric one. A median would jump, since a short run either has a garbage collection of the API server or has none.
func (r ratios) mean() float64 {
	var sum float64
	for _, ratio := range r {
		sum += math.Log(ratio)
	}
	return math.Exp(sum / float64(len(r)))
}

// spread is two standard errors to either side of the mean.
func (r ratios) spread() string {
	if len(r) == 1 {
		return "one pair"
	}
	mean, n := r.mean(), float64(len(r))
	var squares float64
	for _, ratio := range r {
		squares += math.Pow(math.Log(ratio/mean), 2)
	}
	factor := math.Exp(2 * math.Sqrt(squares/(n-1)/n))
	return fmt.Sprintf("%.2f to %.2f over %d pairs", mean/factor, mean*factor, len(r))
}

// evenRuns gives each of two clusters each role equally often.
func (b *bench) evenRuns() int {
	return b.runs + b.runs%2
}

// shortRuns is for a workload of about a second, whose single figures vary by more than a budget's margin.
func (b *bench) shortRuns() int {
	return 4 * b.runs
}

// growth is how many times the median of large is that of small.
func growth(small, large samples) float64 {
	return large.median() / small.median()
}

// reportRatio holds the first side's time against the second's.
func (b *bench) reportRatio(workload string, limit float64, c comparison) {
	b.add(c.row(workload, limit))
}

// reportAgainst is reportRatio for a second side that the yardstick has written.
func (b *bench) reportAgainst(y yardstick, workload string, limit float64, c comparison) {
	r := c.row(workload+", against "+y.name, limit)
	r.isGoal = y.isGoal
	b.add(r)
}

func (c *comparison) row(workload string, limit float64) row {
	detail := fmt.Sprintf("%s; %.3g s against %.3g s", c.ratios().spread(), c.first.median(), c.second.median())
	return row{workload: workload, result: c.ratios().mean(), limit: limit, unit: "×", detail: detail}
}

// timeWrites returns the seconds from the start of a change until n writes have arrived.
func (b *bench) timeWrites(t targets, change func() error) float64 {
	return b.writing(t, rotated, change).time()
}

// alternate starts each run with another of the sides, which share a server, so that none always has the fresher one.
func alternate(run int, sides ...func()) {
	for i := range sides {
		sides[(run+i)%len(sides)]()
	}
}
