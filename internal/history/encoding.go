package history

import (
	"encoding/json"
	"errors"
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

// Encode returns the content of the Secret. It leaves the previous value out if both do not fit, and fails if the stable one does not.
func (h History) Encode(source object.Ref) (object.Content, error) {
	encoded := object.Content{Type: object.HistoryType, Data: object.Data{}}.Editable()
	annotations.MarkHistory(encoded, source)

	places := map[object.Value]string{}
	store := func(v *Value) *Value {
		if v == nil {
			return nil
		}
		stored := *v
		stored.Entries = map[string]entry{}
		for _, key := range v.Data.Keys() {
			value := v.Data[key]
			value.Binary = false
			if places[value] == "" {
				places[value] = strconv.Itoa(len(places))
				encoded.Data[places[value]] = value
			}
			stored.Entries[key] = entry{At: places[value], Binary: v.Data[key].Binary}
		}
		return &stored
	}
	s := state{Format: format, History: h}
	s.Stable = store(h.Stable)
	s.Previous = store(h.Previous)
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
	for _, v := range []*Value{s.Stable, s.Previous} {
		if v == nil {
			continue
		}
		v.Data = object.Data{}
		for key, e := range v.Entries {
			value, isStored := data[e.At]
			if !isStored {
				return nil, errDamaged
			}
			value.Binary = e.Binary
			v.Data[key] = value
		}
		v.Entries = nil
	}
	return &s.History, nil
}
