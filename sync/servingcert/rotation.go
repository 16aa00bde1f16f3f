package servingcert

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/certs/ca"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/ownsecret"
	"github.com/keyferry/keyferry/internal/writer"
)

// Rotation is what keyferry rotate-ca does. docs/commands.md describes its JSON.
type Rotation struct {
	CA object.Ref `json:"ca"`
	// Overlaps says that the old root stays trusted, and signs the new one.
	Overlaps bool     `json:"overlaps"`
	Effects  []string `json:"effects"`

	apply func(context.Context) error
}

// PlanRotation reads the CA, and writes nothing. With the queue off, the flags do not say which names the CA may sign, so the new root has those of the old one.
func PlanRotation(ctx context.Context, caches *informers.Caches, w writer.Writer, cfg *config.Config, isCompromised bool) (*Rotation, error) {
	secret := ownsecret.At(caches, cfg.ServiceCA)
	present, err := readCA(ctx, secret)
	profile := ca.Profile{Lifetime: cfg.CALifetime}
	switch {
	case err != nil:
		return nil, err
	case present.version != nil && !present.isOwn():
		return nil, fmt.Errorf("keyferry did not create %s, and never writes it; replace it where it comes from, or delete it first", secret.Ref)
	case caches.Parser().Issues:
		profile = profileOf(cfg)
	case present.authority != nil:
		profile.Domains = present.authority.Domains()
	default:
		return nil, fmt.Errorf("%s has no CA to rotate, and the queue servingcert is off; pass the daemon's flags, with --controllers=*,servingcert", secret.Ref)
	}
	profile.Revokes = isCompromised
	r := &Rotation{CA: secret.Ref, Overlaps: !isCompromised && present.faultAt(time.Now()) == nil}
	r.Effects = r.describe(present, profile)
	r.apply = func(ctx context.Context) error { return rotate(ctx, w, secret, present, profile) }
	return r, nil
}

func (r *Rotation) describe(ca serviceCA, profile ca.Profile) []string {
	effects := []string{fmt.Sprintf("%s gets a new root and key, which last %s.", r.CA, profile.Lifetime), "The daemon then issues every serving certificate again."}
	switch {
	case profile.Revokes:
		return append(effects, "The earlier roots are dropped at once, also from the bundles that have overlap.",
			"Connections fail until both their server and their client have loaded the new files.")
	case !r.Overlaps:
		return append(effects, fmt.Sprintf("The old CA cannot sign the new root, since %v.", ca.faultAt(time.Now())),
			"Connections fail until both their server and their client have loaded the new files.")
	}
	effects = append(effects, fmt.Sprintf("The old root signs the new one, and stays trusted until it expires at %s.", ca.authority.Expiry().UTC().Format(time.RFC3339)))
	if old := ca.authority.Domains(); len(old) > 0 && !slices.Equal(old, profile.Domains) {
		return append(effects, "The new certificates have names that the old root rules out, so a client refuses them until it has loaded the new bundle.")
	}
	return append(effects, "Servers and clients may load their new files in any order.",
		"Let them do so before the next rotation: each that a client misses makes the chain longer, and nginx by default allows for only one.")
}

// WriteText prints one effect on each line.
func (r *Rotation) WriteText(w io.Writer) error {
	_, err := fmt.Fprintln(w, strings.Join(r.Effects, "\n"))
	return err
}

// Apply fails if the CA has changed since PlanRotation. Its error is meant for the user.
func (r *Rotation) Apply(ctx context.Context) error {
	return r.apply(ctx)
}

// lookTimeout is for the read after a failed write, which may have used up the command's time.
const lookTimeout = 10 * time.Second

// rotate looks at the Secret if the write fails, since only the reply may have been lost, and a second rotation would use up a link of the chain.
func rotate(ctx context.Context, w writer.Writer, secret ownsecret.Secret, present serviceCA, profile ca.Profile) error {
	data, err := ca.NewRoot(profile, present.authority, time.Now())
	if err != nil {
		return err
	}
	failure := present.store(ctx, w, secret, data)
	if failure == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookTimeout)
	defer cancel()
	switch after, err := secret.Read(ctx); {
	case err != nil:
		return fmt.Errorf("it is not known whether %s was rotated: its write was not confirmed, and %w; see whether its tls.crt has a new root before you run this again", secret.Ref, err)
	case after != nil && after.Data[corev1.TLSPrivateKeyKey] == data[corev1.TLSPrivateKeyKey]:
		return nil
	}
	return fmt.Errorf("cannot write %s, which does not have the new root: %s", secret.Ref, writer.ExplainToUser(failure))
}
