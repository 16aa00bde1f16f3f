package writer

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/sync/internal/plan"
)

// namedCause matches the parts of a refusal that say who refused. The rest can
// quote the object: OpenShift's has the private key, and a webhook's has anything.
var namedCause = regexp.MustCompile(`exceeded quota: [\w.-]+` +
	`|(?:admission|failed calling) webhook "[\w.-]+"` +
	`|ValidatingAdmissionPolicy '[\w.-]+'` +
	`|cannot \w+ resource "[\w/-]+"`)

var fieldPath = regexp.MustCompile(`^[\w.\[\]/-]{1,100}$`)

// ErrInvalid is the plan.ErrRefused that comes from the API server's validation.
var ErrInvalid = fmt.Errorf("%w", plan.ErrRefused)

// ErrNotFound is the plan.ErrOutdated for an object that no longer exists.
var ErrNotFound = fmt.Errorf("%w", plan.ErrOutdated)

// classify replaces the API server's error with one of a known class that is safe to show.
func classify(err error) error {
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return err
	}
	status := refusal.Status()
	switch code := int(status.Code); {
	case code == http.StatusNotFound:
		return fmt.Errorf("%w: %s", ErrNotFound, describe(status))
	case code == http.StatusConflict, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return fmt.Errorf("%w: %s", plan.ErrOutdated, describe(status))
	case code == http.StatusTooManyRequests, code == http.StatusUnauthorized, code >= http.StatusInternalServerError:
		return fmt.Errorf("the API server answered %s", describe(status))
	case code == http.StatusUnprocessableEntity:
		return fmt.Errorf("%w by the API server with %s", ErrInvalid, describe(status))
	default:
		return fmt.Errorf("%w by the API server with %s", plan.ErrRefused, describe(status))
	}
}

func describe(status metav1.Status) string {
	parts := []string{fmt.Sprint(status.Code, " ", http.StatusText(int(status.Code)))}
	if cause := namedCause.FindString(status.Message); cause != "" {
		parts = append(parts, cause)
	}
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if fieldPath.MatchString(cause.Field) {
				parts = append(parts, fmt.Sprintf("%s in %s", cause.Type, cause.Field))
			}
		}
	}
	return strings.Join(parts, ", ")
}
