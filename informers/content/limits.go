package content

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/object"
)

// MaxFields bounds the keys, labels, annotations and finalizers of one object. Each costs far more in memory than in etcd.
const MaxFields = 10_000

// ErrTooManyFields is an object that is past MaxFields.
var ErrTooManyFields = fmt.Errorf("it has more than %d keys, labels and annotations together, which is the limit; split it", MaxFields)

// ReadError says that the content of an object could not be had.
type ReadError struct {
	Ref object.Ref
	UID types.UID
	Err error
}

func (e *ReadError) Error() string {
	return fmt.Sprintf("read %s: %v", e.Ref, e.Err)
}

func (e *ReadError) Unwrap() error {
	return e.Err
}

// CheckSize says why an object with this content could not be written, or read back. The values
// are shared, so a key that is renamed a hundred times costs nothing until it is encoded.
func CheckSize(content object.Content) error {
	data, annotations := 0, 0
	for _, value := range content.Data {
		data += len(value.Reveal())
	}
	for key, value := range content.Annotations {
		annotations += len(key) + len(value)
	}
	switch fields := len(content.Data) + len(content.Labels) + len(content.Annotations); {
	case data > corev1.MaxSecretSize:
		return fmt.Errorf("would have more than %d KiB of data, which is the API server's limit", corev1.MaxSecretSize>>10)
	case annotations > validation.TotalAnnotationSizeLimitB:
		return fmt.Errorf("would have more than %d KiB of annotations with keyferry's marks, which is the API server's limit", validation.TotalAnnotationSizeLimitB>>10)
	case fields > MaxFields:
		return fmt.Errorf("would have more than %d keys, labels and annotations together, which is the limit", MaxFields)
	}
	return nil
}
