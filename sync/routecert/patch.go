package routecert

import (
	"context"
	"errors"
	"fmt"

	"github.com/keyferry/keyferry/informers/routes"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/writer"
)

type routePatch struct {
	writer.PatchMetadata
	Spec struct {
		TLS map[annotations.RouteField]*string `json:"tls,omitempty"`
	} `json:"spec"`
}

// patch writes the fields of spec.tls that the decision changes, and the mark.
func (f *filler) patch(ctx context.Context, d *decision) error {
	var patch routePatch
	mark, text := d.filled.Mark()
	patch.Metadata.Annotations = map[string]*string{mark: writer.NullIfEmpty(text)}
	patch.Spec.TLS = map[annotations.RouteField]*string{}
	for field, value := range d.changes() {
		patch.Spec.TLS[field] = writer.NullIfEmpty(value.Reveal())
	}
	err := f.writer.Patch(ctx, routes.Resource, &d.route.Identity, &patch)
	if errors.Is(err, writer.ErrInvalid) {
		return fmt.Errorf("%w; on OpenShift, check that keyferry may create routes/custom-host", err)
	}
	return err
}
