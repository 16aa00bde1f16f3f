package writer

import (
	"context"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// This file keeps the API server from sending an object's data back in answer to a write. The typed clients have no option for that.

// acceptMetadata ends with the forms that an error comes in.
const acceptMetadata = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/vnd.kubernetes.protobuf,application/json"

func init() {
	utilruntime.Must(metav1.AddMetaToScheme(scheme.Scheme))
}

type unreadKey struct{}

// withUnreadReply returns the context for a write whose caller needs only the error. The client then returns an empty object.
func withUnreadReply(ctx context.Context) context.Context {
	return context.WithValue(ctx, unreadKey{}, true)
}

// ShortenReplies asks for metadata alone in answer to such writes.
func ShortenReplies(next http.RoundTripper) http.RoundTripper {
	return shortener{next}
}

type shortener struct {
	next http.RoundTripper
}

func (s shortener) RoundTrip(request *http.Request) (*http.Response, error) {
	// The dynamic client reads only JSON.
	if request.Context().Value(unreadKey{}) != nil && strings.Contains(request.Header.Get("Accept"), "protobuf") {
		request = utilnet.CloneRequest(request)
		request.Header.Set("Accept", acceptMetadata)
	}
	return s.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections.
func (s shortener) WrappedRoundTripper() http.RoundTripper {
	return s.next
}
