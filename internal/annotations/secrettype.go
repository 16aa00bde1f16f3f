package annotations

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

const builtInTypePrefix = "kubernetes.io/"

var typeName = regexp.MustCompile(`^[\w./-]{1,253}$`)

var builtInTypes = []corev1.SecretType{
	corev1.SecretTypeOpaque, corev1.SecretTypeTLS, corev1.SecretTypeDockerConfigJson, corev1.SecretTypeDockercfg,
	corev1.SecretTypeBasicAuth, corev1.SecretTypeSSHAuth,
}

// parseSecretType takes a type of anyone's own, unless it is nearly one of Kubernetes'.
func parseSecretType(text string) (corev1.SecretType, error) {
	name := strings.TrimSpace(text)
	lowerCase := strings.ToLower(name)
	if object.IsControlledType(corev1.SecretType(lowerCase)) {
		return "", fmt.Errorf("is %.80q, and keyferry never makes a Secret of that type", name)
	}
	for _, builtIn := range builtInTypes {
		switch known := strings.ToLower(string(builtIn)); {
		case lowerCase == known:
			return builtIn, nil
		case builtInTypePrefix+lowerCase == known, match.WithinEdits(lowerCase, known, nearMissEdits):
			return "", fmt.Errorf("is %.80q; did you mean %s?", name, builtIn)
		}
	}
	if strings.HasPrefix(lowerCase, builtInTypePrefix) || !typeName.MatchString(name) {
		return "", fmt.Errorf("is %.80q; write a Secret type such as %s or %s", name, corev1.SecretTypeOpaque, corev1.SecretTypeTLS)
	}
	return corev1.SecretType(name), nil
}
