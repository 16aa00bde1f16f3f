package history

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// The Secret has the History as JSON in stateKey. Each distinct value of a source's key is stored once, as it is, under a number.
// So the history shares its memory with the source, and has no key such as tls.crt that a Route or an Ingress could name.
const stateKey = "state"

// format is raised only by a change that an earlier release must not write over.
const format = 1

type state struct {
	Format int `json:"format"`
	History
}

type entry struct {
	At     string `json:"at"`
	Binary bool   `json:"binary,omitempty"`
}

// Encode returns the content of the Secret. It leaves the previous value out if not all fits, and fails if the rest does not.
func (h History) Encode(source object.Ref) (object.Content, error) {
	encoded := object.Content{Type: object.HistoryType, Data: object.Data{}}.Editable()
	annotations.MarkHistory(encoded, source)

	places := map[object.Value]string{}
	s := state{Format: format, History: h}
	s.eachSlot(func(slot Slot) Slot {
		value := slot.Value
		value.Binary = false
		if places[value] == "" {
			places[value] = strconv.Itoa(len(places))
			encoded.Data[places[value]] = value
		}
		return Slot{At: places[value]}
	})
	text, err := json.Marshal(s)
	if err != nil {
		return encoded, err
	}
	encoded.Data[stateKey] = object.NewValue(string(text))

	err = content.CheckSize(encoded)
	if err != nil && h.Previous != nil {
		h.Previous = nil
		return h.Encode(source)
	}
	return encoded, err
}

// errDamaged stands in for the decoder's errors, which can quote the Secret.
var errDamaged = errors.New("it is damaged, or a later version of keyferry wrote it")

// Decode reads the data of the Secret.
func Decode(data object.Data) (*History, error) {
	var s state
	if json.Unmarshal([]byte(data[stateKey].Reveal()), &s) != nil || s.Format != format || s.Rollout != nil && s.Rollout.Open < 0 {
		return nil, errDamaged
	}
	isWhole := true
	s.eachSlot(func(slot Slot) Slot {
		value, isStored := data[slot.At]
		isWhole = isWhole && isStored
		return Slot{Value: value}
	})
	if !isWhole {
		return nil, errDamaged
	}
	return &s.History, nil
}

// eachSlot replaces every stored value with what convert makes of it, always in the same order. It changes nothing that h shares with another History.
func (h *History) eachSlot(convert func(Slot) Slot) {
	h.Stable, h.Previous = h.Stable.converted(convert), h.Previous.converted(convert)
	h.Generated, h.Roots = maps.Clone(h.Generated), maps.Clone(h.Roots)
	for _, key := range slices.Sorted(maps.Keys(h.Generated)) {
		g := h.Generated[key]
		if g.Present = convert(g.Present); g.Previous != (Slot{}) {
			g.Previous = convert(g.Previous)
		}
		h.Generated[key] = g
	}
	for _, key := range slices.Sorted(maps.Keys(h.Roots)) {
		h.Roots[key] = convert(h.Roots[key])
	}
}

// converted turns Data into Entries, or Entries into Data.
func (v *Value) converted(convert func(Slot) Slot) *Value {
	if v == nil {
		return nil
	}
	result := &Value{Filter: v.Filter, Forward: v.Forward, IsFromCopies: v.IsFromCopies}
	if v.Data != nil {
		result.Entries = map[string]entry{}
		for _, key := range v.Data.Keys() {
			result.Entries[key] = entry{At: convert(Slot{Value: v.Data[key]}).At, Binary: v.Data[key].Binary}
		}
		return result
	}
	result.Data = object.Data{}
	for key, e := range v.Entries {
		value := convert(Slot{At: e.At}).Value
		value.Binary = e.Binary
		result.Data[key] = value
	}
	return result
}
