package annotations

import (
	"time"

	"github.com/keyferry/keyferry/internal/template"
)

// Parts is what an object is built from, besides pulls and CA bundles. A field is empty unless a valid annotation asks for it.
type Parts struct {
	Template  *template.Template
	Generated []Generated
	// generation stands for the text of that annotation. It is empty without one.
	generation string
	// RotateEvery is zero unless the generated values are to be replaced on a schedule.
	RotateEvery time.Duration
	Keystore    *Keystore
}

// Parts returns those that are in effect.
func (r *Rules) Parts() Parts {
	if r.parts == nil || r.IsCopy() {
		return Parts{}
	}
	return *r.parts
}

func (r *reader) parts() *Parts {
	if r.declared.parts == nil {
		r.declared.parts = &Parts{}
	}
	return r.declared.parts
}
