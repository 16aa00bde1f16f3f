// Package history is the stored format of the Secret that keyferry keeps beside a source: its earlier values, and how far the present one has come.
// Every later release must read it. docs/waves.md describes it for users.
package history

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// History belongs to one source.
type History struct {
	// Source tells the history of a source from that of an earlier object of its name.
	Source types.UID `json:"source"`
	// Stable is the last value that passed every wave, and Previous the one before it. Each is nil if it is not known.
	Stable   *Value `json:"stable,omitempty"`
	Previous *Value `json:"previous,omitempty"`
	// Rollout is nil while the source has the stable value.
	Rollout *Rollout `json:"rollout,omitempty"`
	// Abandoned is about the last value that was replaced before it had passed every wave.
	Abandoned *Abandoned `json:"abandoned,omitempty"`
	// LeftOut has the workloads and targets that were failing before the value reached them, in order.
	LeftOut []object.Ref `json:"leftOut,omitempty"`
	// UnneededSince is zero while the source has waves.
	UnneededSince time.Time `json:"unneededSince,omitzero"`
}

// Value is all of a source's data at one time, before its key filters.
type Value struct {
	Data object.Data `json:"-"`
	// Filter is a digest of what the key filters made of each key's name then.
	Filter string `json:"filter"`
	// IsFromCopies says that keyferry never saw the value in the source, and took it from the copies.
	IsFromCopies bool `json:"fromCopies,omitempty"`
	// Entries says where the Secret has the data of each key. It is set only while the history is encoded or decoded.
	Entries map[string]entry `json:"keys"`
}

// Rollout is the way of one value through the waves.
type Rollout struct {
	// Value and Order are digests. When either changes, the rollout starts again.
	Value string `json:"value"`
	Order string `json:"order"`
	// Open is the last wave that may have the value, counted from zero.
	Open     int       `json:"open"`
	OpenedAt time.Time `json:"openedAt"`
	// SoakingSince is zero unless all is well in every open wave.
	SoakingSince time.Time `json:"soakingSince,omitzero"`
	// KeepsData says that the stable value goes only to the waiting targets that have no data, and overwrites nothing.
	KeepsData bool `json:"keepsData,omitempty"`
}

// Abandoned says how far a value came, and when it was given up.
type Abandoned struct {
	Open int       `json:"open"`
	At   time.Time `json:"at"`
}

// ValueOf returns the data as a value of a source with these key filters.
func ValueOf(data object.Data, filters []annotations.Filter) *Value {
	var names []string
	for _, key := range data.Keys() {
		names = append(names, key, strings.Join(annotations.OutputsOf(key, filters...), ","))
	}
	return &Value{Data: data, Filter: DigestOf(names...)}
}

// Digest identifies the value. It has no key, so it must stay within the history's data.
func (v *Value) Digest() string {
	parts := []string{v.Filter}
	for _, key := range v.Data.Keys() {
		parts = append(parts, key, strconv.FormatBool(v.Data[key].Binary), v.Data[key].Reveal())
	}
	return DigestOf(parts...)
}

// DigestOf hashes the parts with their lengths.
func DigestOf(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil))
}
