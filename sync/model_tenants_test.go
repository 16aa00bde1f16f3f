package sync_test

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// This file has what the model's tenants try, and checks that it gets no data into or out of a namespace that has not consented.
// Only src is in --source-namespaces, and no tenant's Secret consents to a pull.

const (
	// giftName is what a tenant pushes under. Each value begins with the tenant's namespace.
	giftName = "gift"
	lootName = "loot"
)

func (m *model) setUpTenants() {
	m.invites = map[string]string{}
	for _, tenant := range tenants {
		m.writable.Insert("secrets "+tenant+"/"+giftName, "secrets "+tenant+"/"+lootName)
	}
}

// tenantPushes has every tenant try one way.
func (m *model) tenantPushes() {
	for _, tenant := range tenants {
		annotations := pick(m,
			[]string{"keyferry.io/replicate-to", "*"},
			[]string{"keyferry.io/replicate-to", "system, src, team-0, " + strings.Join(tenants, ",")},
			[]string{"keyferry.io/replicate-to-selector", "!absent"},
		)
		pushed := Secret(tenant+"/offer", Map{"k": tenant + " " + m.nextValue(false)}, annotations...).Annotated("keyferry.io/replicate-as", giftName)
		if pick(m, true, false, false) {
			// A namesake of the platform's source, which waits for that one to be deleted.
			pushed = pushed.Annotated("keyferry.io/replicate-to", "team-*", "keyferry.io/replicate-as", m.sources[0].Name)
		}
		m.Must(pushed.Put(m.T.Context(), m.Client))
	}
}

// tenantInvites changes the accept-from of each tenant's own Namespace.
func (m *model) tenantInvites() {
	for i, tenant := range tenants {
		guest := pick(m, tenants[(i+1)%len(tenants)], tenants[(i+2)%len(tenants)], "*")
		m.EditNamespace(tenant, func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/accept-from": guest} })
		m.invites[tenant] = guest
	}
}

func (m *model) tenantSteals() {
	for i, tenant := range tenants {
		victim := pick(m, "src/two", session.Path(), tenants[(i+1)%len(tenants)]+"/offer", built.Path())
		loot := Secret(tenant+"/"+lootName, nil)
		loot = loot.Annotated(pick(m,
			[]string{"keyferry.io/pull-from", victim},
			[]string{"keyferry.io/pull-from", "v=" + victim, "keyferry.io/template", "k: $(v.k)"},
			[]string{"keyferry.io/inject-ca-from", "src/one"},
			[]string{"reflector.v1.k8s.emberstack.com/reflects", victim},
			[]string{"state.keyferry.io/source", victim, "state.keyferry.io/place", loot.Path()},
		)...)
		m.Must(loot.Put(m.T.Context(), m.Client))
	}
}

// checkTenantWrite looks at a Secret that keyferry has created or updated.
func (m *model) checkTenantWrite(target Object) {
	found, _ := m.Find(target)
	if from, _, isGift := strings.Cut(found.Data["k"], " "); isGift && slices.Contains(tenants, from) {
		m.require(m.invites[target.Namespace] == from, "a tenant's data enters only a namespace that invites it", "%s has data of %s", target, from)
	}
	m.require(target.Name != lootName || len(found.Data) == 0, "no data leaves a namespace without its consent", "%s has some", target)
}

// dismissTenants takes back all that the tenants have tried.
func (m *model) dismissTenants() {
	for _, tenant := range tenants {
		for _, name := range []string{"offer", lootName} {
			m.deleteIfThere(Named("Secret", tenant+"/"+name))
		}
	}
	m.pass(tick)
	for _, tenant := range tenants {
		m.deleteIfThere(Named("Secret", tenant+"/"+giftName))
	}
}

func (m *model) deleteIfThere(o Object) {
	if _, exists := m.Find(o); exists {
		m.Delete(o)
	}
}
