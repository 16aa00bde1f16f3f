package main

import (
	"context"
	"fmt"
	"time"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// pastDelay is longer than the default deletion delay.
const pastDelay = 4 * time.Second

func (t *tour) showBrake(ctx context.Context) {
	const shops, selector = 12, "keyferry.io/replicate-to-selector"
	showCopies := func(count int) {
		t.show(ctx, "copies", fmt.Sprint(count), "secrets", "--all-namespaces", "--field-selector=metadata.name=payment-key,metadata.namespace!=payments", "{{len .items}}")
	}
	t.say("The brake: a Secret is copied to twelve namespaces, and then its selector is mistyped.")
	t.step(func() error { return fixture.Named("Namespace", "payments").Create(ctx, t.cluster.Admin.Client) })
	for i := range shops {
		t.step(func() error {
			return fixture.Named("Namespace", fmt.Sprintf("shop-%02d", i)).Labelled("env", "prod").Create(ctx, t.cluster.Admin.Client)
		})
	}
	t.create(ctx, fixture.Secret("payments/payment-key", fixture.Map{"key": "example-key"}, selector, "env=prod"))
	showCopies(shops)
	t.kubectl(ctx, "-n", "payments", "annotate", "--overwrite", "secret", "payment-key", selector+"=env=production")

	t.say("The deletion delay passes. Twelve is more than --max-deletes, so nothing is deleted.")
	t.step(func() error {
		time.Sleep(pastDelay)
		return nil
	})
	showCopies(shops)
	t.keyferry(ctx, 1, "12 held", "status", "-n", "payments")

	t.say("Correcting the selector would end the hold. So does pruning, if the change was meant.")
	t.keyferry(ctx, 0, "Pruned 12 of 12", "prune", "secret/payment-key", "-n", "payments", "--yes")
	showCopies(0)
}
