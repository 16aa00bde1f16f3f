package writer

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// namedCause matches the parts of a refusal that say who refused. The rest can
// quote the object: OpenShift's has the private key, and a webhook's has anything.
var namedCause = regexp.MustCompile(`exceeded quota: [\w.-]+` +
	`|(?:admission|failed calling) webhook "[\w.-]+"` +
	`|ValidatingAdmissionPolicy '[\w.-]+'` +
	`|cannot \w+ resource "[\w/-]+"`)

var fieldPath = regexp.MustCompile(`^[\w.\[\]/-]{1,100}$`)

const maxCauses = 10

// knownCauses are those of the API server's own validation.
var knownCauses = []metav1.CauseType{
	metav1.CauseTypeFieldValueNotFound, metav1.CauseTypeFieldValueRequired, metav1.CauseTypeFieldValueDuplicate, metav1.CauseTypeFieldValueInvalid,
	metav1.CauseTypeFieldValueNotSupported, metav1.CauseTypeForbidden, metav1.CauseTypeTooLong, metav1.CauseTypeTooMany, metav1.CauseTypeTypeInvalid,
}

// ErrInvalid is the object.ErrRefused that comes from the API server's validation.
var ErrInvalid = fmt.Errorf("%w", object.ErrRefused)

// ErrNotFound is the object.ErrOutdated for an object that no longer exists.
var ErrNotFound = fmt.Errorf("%w", object.ErrOutdated)

// Classify replaces the API server's error with one of a known class that is safe to show.
func Classify(err error) error {
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return err
	}
	status := refusal.Status()
	switch code := int(status.Code); {
	// A webhook chooses its own code.
	case isFromWebhook(status) && (code == http.StatusNotFound || code == http.StatusConflict):
		return fmt.Errorf("%w by the API server with %s", object.ErrRefused, describe(status))
	case code == http.StatusNotFound:
		return fmt.Errorf("%w: %s", ErrNotFound, describe(status))
	case code == http.StatusConflict, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return fmt.Errorf("%w: %s", object.ErrOutdated, describe(status))
	case code == http.StatusTooManyRequests, code == http.StatusUnauthorized, code >= http.StatusInternalServerError:
		return fmt.Errorf("the API server answered %s", describe(status))
	case code == http.StatusUnprocessableEntity:
		return fmt.Errorf("%w by the API server with %s", ErrInvalid, describe(status))
	default:
		return fmt.Errorf("%w by the API server with %s", object.ErrRefused, describe(status))
	}
}

func isFromWebhook(status metav1.Status) bool {
	return strings.HasPrefix(status.Message, `admission webhook "`)
}

func isNamespaceMissing(status metav1.Status) bool {
	return status.Code == http.StatusNotFound && status.Details != nil && status.Details.Kind == "namespaces"
}

func describe(status metav1.Status) string {
	parts := []string{fmt.Sprint(status.Code, " ", http.StatusText(int(status.Code)))}
	if cause := namedCause.FindString(status.Message); cause != "" {
		parts = append(parts, cause)
	}
	if isNamespaceMissing(status) {
		parts = append(parts, "the namespace does not exist")
	}
	// A webhook can put anything into the causes, and the API server passes them on.
	if status.Details != nil && !isFromWebhook(status) {
		for _, cause := range status.Details.Causes[:min(maxCauses, len(status.Details.Causes))] {
			if slices.Contains(knownCauses, cause.Type) && fieldPath.MatchString(cause.Field) {
				parts = append(parts, fmt.Sprintf("%s in %s", cause.Type, cause.Field))
			}
		}
	}
	return strings.Join(parts, ", ")
}
