// Package history is the stored format of the Secret that keyferry keeps beside a source: its earlier values, and how far the present one has come.
// Every later release must read it. docs/rotating.md describes it for users.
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
	// Generated has each key that keyferry generates, or did until lately. Generation is what they were made for.
	Generated  map[string]Generated `json:"generated,omitempty"`
	Generation string               `json:"generation,omitempty"`
	// Roots has, by the key that targets with overlap inject, the certificates that they hold from the source: the present ones, and those that it has dropped.
	Roots map[string]Slot `json:"roots,omitempty"`

	// KeepsValues says that the fields below are in use.
	KeepsValues bool `json:"keepsValues,omitempty"`
	// Stable is the last value that passed every wave, and Previous the one before it. Each is nil if it is not known.
	Stable   *Value `json:"stable,omitempty"`
	Previous *Value `json:"previous,omitempty"`
	// Rollout is nil while the source has the stable value.
	Rollout *Rollout `json:"rollout,omitempty"`
	// Abandoned is about the last value that was replaced before it had passed every wave.
	Abandoned *Abandoned `json:"abandoned,omitempty"`
	// LeftOut has the workloads and targets that were failing before the value reached them, in order.
	LeftOut []object.Ref `json:"leftOut,omitempty"`
	// UnneededSince is zero while the source has waves or generated values.
	UnneededSince time.Time `json:"unneededSince,omitzero"`
}

// IsEmpty reports whether the history has nothing worth a Secret.
func (h History) IsEmpty() bool {
	return !h.KeepsValues && len(h.Generated)+len(h.Roots) == 0
}

// Generated is the record of one generated key.
type Generated struct {
	// Previous is empty until the key has had a second value.
	Present  Slot `json:"present"`
	Previous Slot `json:"previous,omitzero"`
	// Since is when the source got the present value. It is zero while the source is still to get it.
	Since time.Time `json:"since,omitzero"`
	// UnlistedSince is zero while generate lists the key.
	UnlistedSince time.Time `json:"unlistedSince,omitzero"`
}

// IsPending reports whether the present value has been drawn, and is not in use yet.
func (g Generated) IsPending() bool {
	return !g.Present.Empty() && g.Since.IsZero()
}

// Slot is one value in the history.
type Slot struct {
	object.Value `json:"-"`
	// At is the key of the Secret that has it. It is set only while the history is encoded or decoded.
	At string `json:"at"`
}

// Value is all of a source's data at one time, before its key filters.
type Value struct {
	Data object.Data `json:"-"`
	// Filter is a digest of what the key filters made of each key's name then.
	Filter string `json:"filter"`
	// Forward is what the clusters were to do with it. It is empty if it went to none.
	Forward annotations.Forward `json:"forward,omitempty"`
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
	if data == nil {
		data = object.Data{}
	}
	return &Value{Data: data, Filter: DigestOf(names...)}
}

// Digest identifies the value. It has no key, so it must stay within the history's data.
func (v *Value) Digest() string {
	parts := []string{v.Filter + string(v.Forward)}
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
