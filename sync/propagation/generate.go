package propagation

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// generator fills the keys that have never had a value.
var generator = fill.Producer{Method: annotations.ByGenerator, Produce: produceGenerated}

// unknownPeriod finds a namespace that keyferry can read again.
const unknownPeriod = 10 * time.Second

func produceGenerated(r fill.Request) (fill.Result, error) {
	target, parts, content := plan.About(r.Target), r.Target.Rules.Parts(), r.Target.Content()
	result := fill.Result{Data: object.Data{}, Name: "the generated value", Why: "a key that is to be generated has no value"}
	isRenewal, marked := parts.AsksForNewValues(content), annotations.GeneratedKeys(content)
	var known, lost []string
	var missing []annotations.Generated
	for _, g := range parts.Generated {
		_, isRecalled := r.Recalled.Data[g.Key]
		switch value := r.Data[g.Key]; {
		case !isRenewal && !value.Empty():
			result.Data[g.Key], known = value, append(known, g.Key)
		case !isRenewal && (isRecalled || slices.Contains(marked, g.Key)):
			lost, known = append(lost, g.Key), append(known, g.Key)
		default:
			missing = append(missing, g)
		}
	}
	// The marks make a loss outlast its evidence, and give a later generation something to differ from.
	result.Mark = func(content object.Content) { parts.MarkGenerated(content, known) }
	switch {
	case len(lost) > 0:
		result.Refusal = new(target.Warning(plan.GeneratedValueLost, "these keys have had a value that may still be in use, so nothing changes and no new one is made: %s; "+
			"restore them from a copy or a backup, or change keyferry.io/generation to get new values", strings.Join(lost, ", ")))
		return result, nil
	case len(missing) > 0 && len(r.Recalled.Unknown) > 0 && !isRenewal:
		result.Refusal, result.ChangesIn = new(target.Warning(plan.GeneratedValueLost, "no value is made, since keyferry cannot read namespace %s, whose copy may have one; "+
			"let it read that namespace, or change keyferry.io/generation to get new values", r.Recalled.Unknown[0])), unknownPeriod
		return result, nil
	case isRenewal:
		result.Why = "keyferry.io/generation has changed, so the keys get new values, also if it was changed back; keyferry rollback restores earlier ones"
	}

	var drawn []string
	for _, g := range missing {
		text, err := draw(g, r.Random)
		if err != nil {
			return fill.Result{}, err
		}
		result.Data[g.Key], drawn = object.NewValue(text), append(drawn, g.Key)
	}
	known, result.IsRandom = append(known, drawn...), len(drawn) > 0
	result.Events = []plan.Event{target.Event(plan.NormalEvent, plan.Generated, "Generated a value for %s", strings.Join(drawn, ", "))}
	return result, nil
}

const alphanumerics = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

func draw(g annotations.Generated, random io.Reader) (string, error) {
	b := make([]byte, g.Length)
	if g.Encoding == annotations.Alnum {
		for i := range b {
			index, err := rand.Int(random, big.NewInt(int64(len(alphanumerics))))
			if err != nil {
				return "", err
			}
			b[i] = alphanumerics[index.Int64()]
		}
		return string(b), nil
	}
	_, err := io.ReadFull(random, b)
	switch g.Encoding {
	case annotations.Hex:
		return hex.EncodeToString(b), err
	case annotations.Base64:
		return base64.StdEncoding.EncodeToString(b), err
	}
	// These bits say that it is a random UUID, as RFC 9562 defines it.
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16]), err
}
