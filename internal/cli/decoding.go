package cli

import (
	"bytes"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// A watch sends each object in two envelopes, and client-go copies the object out of each. Over all the Secrets of a cluster, that is
// two fifths of the daemon's garbage. The generated Unmarshal methods use the room that a Raw field has, so here each envelope is
// given its own bytes as that room. The object that is finally decoded shares no memory with them.

// inPlaceClientset is a clientset whose watches of the core API group decode that way.
type inPlaceClientset struct {
	kubernetes.Interface
	core typedcorev1.CoreV1Interface
}

func (c inPlaceClientset) CoreV1() typedcorev1.CoreV1Interface {
	return c.core
}

func newInPlaceClientset(config *rest.Config, httpClient *http.Client) (kubernetes.Interface, error) {
	others, err := kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &corev1.SchemeGroupVersion, newInPlaceCodecs()
	// All API groups share the limit of --kube-api-qps.
	config.RateLimiter = others.CoreV1().RESTClient().GetRateLimiter()
	core, err := rest.RESTClientForConfigAndClient(config, httpClient)
	return inPlaceClientset{others, typedcorev1.New(core)}, err
}

type inPlaceCodecs struct {
	runtime.NegotiatedSerializer
	mediaTypes []runtime.SerializerInfo
}

func newInPlaceCodecs() inPlaceCodecs {
	all := slices.Clone(scheme.Codecs.SupportedMediaTypes())
	for i, info := range all {
		if info.MediaType == runtime.ContentTypeProtobuf {
			stream := *info.StreamSerializer
			all[i].Serializer, stream.Serializer = objectDecoder{info.Serializer, stream.Serializer}, eventDecoder{stream.Serializer}
			all[i].StreamSerializer = &stream
		}
	}
	return inPlaceCodecs{scheme.Codecs.WithoutConversion(), all}
}

func (c inPlaceCodecs) SupportedMediaTypes() []runtime.SerializerInfo {
	return c.mediaTypes
}

type eventDecoder struct {
	runtime.Serializer
}

func (eventDecoder) Decode(frame []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	event := into.(*metav1.WatchEvent)
	event.Object.Raw = frame[:0]
	return event, nil, event.Unmarshal(frame)
}

type objectDecoder struct {
	runtime.Serializer
	// bare decodes an object that has no envelope.
	bare runtime.Decoder
}

var envelopePrefix = []byte("k8s\x00")

func (d objectDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	// Only a watch names neither a kind nor an object. The answer to any other request may be decoded twice.
	message, hasEnvelope := bytes.CutPrefix(data, envelopePrefix)
	if defaults != nil || into != nil || !hasEnvelope {
		return d.Serializer.Decode(data, defaults, into)
	}
	envelope := runtime.Unknown{Raw: message[:0]}
	if err := envelope.Unmarshal(message); err != nil {
		return nil, nil, err
	}
	into, err := scheme.Scheme.New(envelope.GroupVersionKind())
	if err != nil {
		return nil, nil, err
	}
	return d.bare.Decode(envelope.Raw, nil, into)
}
