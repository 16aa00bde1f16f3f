package sources

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// pair is the values of tls.crt and tls.key.
type pair struct{ certificate, key object.Value }

func pairIn(data object.Data) pair {
	return pair{data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]}
}

// lastPair remembers one pair for each version of a source, which as a rule all its targets get.
type lastPair struct {
	mu sync.Mutex
	pair
	fitness certs.Fitness
}

var lastPairOf = informers.MemoizeLoaded(func(*informers.Loaded) (*lastPair, error) { return &lastPair{}, nil })

// fitnessFrom takes data that has a certificate or a key.
func fitnessFrom(source *informers.Loaded, data object.Data) certs.Fitness {
	last, _ := lastPairOf(source)
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.pair != pairIn(data) {
		last.pair, last.fitness = pairIn(data), certs.FitnessOf(data)
	}
	return last.fitness
}

// PairOf returns a certificate and its key as a Secret has them.
func PairOf(certificate, key object.Value) object.Data {
	return object.Data{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}
}

// KeepGoodPair returns a Warning, on the source, if the next data would replace a target's certificate
// with a worse one, and else nil. After holdsFor, the old one has expired or the new one has become valid.
func KeepGoodPair(source *informers.Loaded, target object.Ref, present, next object.Data, now time.Time) (warning *plan.Finding, holdsFor time.Duration) {
	old, incoming, offered := pairIn(present), pairIn(next), pairIn(source.Data)
	// Whoever stops sharing a private key must not be held up.
	isWithheld := incoming.certificate.Empty() && !offered.certificate.Empty() || incoming.key.Empty() && !offered.key.Empty()
	if source.Rules.SkipsValidation || incoming == old || old.certificate.Empty() || isWithheld || incoming == (pair{}) {
		return nil, 0
	}
	holdsFor, refusal := fitnessFrom(source, next).Replacing(present, now)
	if refusal == nil {
		return nil, 0
	}
	return new(plan.About(source).Warning(plan.InvalidCertificate,
		`the target keeps its good certificate, since the new pair is %v; correct the source, or annotate it with keyferry.io/validate=false`, refusal).For(target)), holdsFor
}
