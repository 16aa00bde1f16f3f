package annotations

import (
	"strconv"

	"github.com/keyferry/keyferry/internal/object"
)

const (
	synInjectLabel      = "service.syn.tools/inject-ca-bundle"
	synServingCertLabel = "service.syn.tools/serving-cert-secret-name"
)

func readSyn(r *reader) {
	text, labelled := r.meta.Labels[synInjectLabel]
	if !labelled {
		return
	}
	if r.self.Kind != object.ConfigMap {
		r.addRemark("", "the label "+synInjectLabel+" has no effect except on a ConfigMap")
		return
	}
	wanted, err := strconv.ParseBool(text)
	if err != nil {
		r.addLabelProblem(Injecting, synInjectLabel, notBool(text))
	}
	if wanted {
		r.addServiceCARequest()
	}
}
