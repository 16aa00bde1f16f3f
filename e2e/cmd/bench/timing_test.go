package main

import (
	"math"
	"testing"
)

func TestRatios(t *testing.T) {
	tests := []struct {
		name          string
		first, second samples
		mean          float64
		spread        string
	}{
		{"the host's speed cancels out", samples{1.3, 2.6, 13}, samples{1, 2, 10}, 1.3, "1.30 to 1.30 over 3 pairs"},
		{"a faster cluster cancels out when the sides swap", samples{2, 1}, samples{1, 2}, 1, "0.25 to 4.00 over 2 pairs"},
		{"one pair has no spread", samples{3}, samples{2}, 1.5, "one pair"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			r := test.first.over(test.second)
			if math.Abs(r.mean()-test.mean) > 1e-9 || r.spread() != test.spread {
				t.Errorf("got %g (%s), want %g (%s)", r.mean(), r.spread(), test.mean, test.spread)
			}
		})
	}
}
