package events

import (
	"sync"
	"unique"

	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// gaugeStore holds the Gauges of each key's latest plan.
type gaugeStore struct {
	mu    sync.Mutex
	byKey map[plan.QueueKey][]unique.Handle[reading]
}

// reading is interned, since all the targets of one Secret report the same expiry.
type reading struct {
	series metrics.Series
	value  float64
}

func (s *gaugeStore) set(key plan.QueueKey, gauges metrics.Gauges) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byKey, key)
	for series, value := range gauges {
		s.byKey[key] = append(s.byKey[key], unique.Make(reading{series, value}))
	}
}

func (s *gaugeStore) addTo(all *metrics.Gauges) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, readings := range s.byKey {
		for _, r := range readings {
			all.Add(r.Value().series, r.Value().value)
		}
	}
}
