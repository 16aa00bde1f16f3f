package content

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// Digest identifies content. It is keyed per process, and never leaves it.
type Digest [16]byte

var digestKey = rand.Text()

// What an entry costs in memory besides its text, in bytes.
const (
	baseOverhead  = 1024
	fieldOverhead = 200
)

// Raw is a Secret or ConfigMap as the API server sent it, less all that differs between equal copies.
type Raw struct {
	Kind object.Kind
	// Meta has no name, UID, version or times.
	Meta      metav1.ObjectMeta
	Type      corev1.SecretType
	Immutable bool
	Text      map[string]string
	Bytes     map[string][]byte
}

// Summary is what can be told about an object without copying its data.
type Summary struct {
	Digest Digest
	// Size is about how many bytes the whole object takes in memory.
	Size int
	// HasTooManyFields says that it is past MaxFields. Such an object has no digest, and cannot be stored.
	HasTooManyFields bool

	raw Raw
}

// DigestOf identifies a text.
func DigestOf(text string) Digest {
	d := newDigester()
	d.add(text)
	return d.sum()
}

// NewSummary reads the object once.
func NewSummary(raw Raw) *Summary {
	meta := &raw.Meta
	s := &Summary{raw: raw, Size: baseOverhead}
	if len(raw.Text)+len(raw.Bytes)+len(meta.Labels)+len(meta.Annotations)+len(meta.Finalizers)+len(meta.OwnerReferences) > MaxFields {
		s.HasTooManyFields = true
		return s
	}
	whole := newDigester()
	add := func(fields ...string) {
		s.Size += fieldOverhead
		whole.addLength(len(fields))
		for _, field := range fields {
			s.Size += len(field)
			whole.add(field)
		}
	}
	add(string(raw.Kind), string(raw.Type), strconv.FormatBool(raw.Immutable), meta.GenerateName)
	add(meta.Finalizers...)
	for _, owner := range meta.OwnerReferences {
		add("owner", owner.String())
	}
	for _, key := range sortedKeys(meta.Labels) {
		add("label", key, meta.Labels[key])
	}
	for _, key := range sortedKeys(meta.Annotations) {
		add("annotation", key, meta.Annotations[key])
	}
	for _, key := range sortedKeys(raw.Text) {
		add("text", key, raw.Text[key])
	}
	for _, key := range sortedKeys(raw.Bytes) {
		add("bytes", key)
		whole.addBytes(raw.Bytes[key])
		s.Size += len(raw.Bytes[key])
	}
	s.Digest = whole.sum()
	return s
}

// Raw returns what the summary was made of.
func (s *Summary) Raw() Raw {
	return s.raw
}

// Data returns a copy of the text and the bytes.
func (r Raw) Data() object.Data {
	data := make(object.Data, len(r.Text)+len(r.Bytes))
	for key, text := range r.Text {
		data[key] = object.NewValue(text)
	}
	for key, bytes := range r.Bytes {
		value := object.NewValue(string(bytes))
		value.Binary = r.Kind == object.ConfigMap
		data[key] = value
	}
	return data
}

// body shares large annotations as it does values.
func (s *Summary) body() (Body, cost) {
	meta := &s.raw.Meta
	body := Body{
		Labels: meta.Labels, Annotations: make(map[string]string, len(meta.Annotations)),
		GenerateName: meta.GenerateName, Finalizers: meta.Finalizers, OwnerReferences: meta.OwnerReferences,
		Type: s.raw.Type, Immutable: s.raw.Immutable, Data: s.raw.Data(),
	}
	c := cost{own: s.Size}
	count := func(value object.Value) {
		if size := len(value.Reveal()); size >= largeValue {
			c.own, c.large = c.own-size, append(c.large, value)
		}
	}
	for _, value := range body.Data {
		count(value)
	}
	for key, text := range meta.Annotations {
		if len(text) >= largeValue {
			shared := object.NewValue(text)
			count(shared)
			text = shared.Reveal()
		}
		body.Annotations[key] = text
	}
	return body, c
}

func sortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

// digester hashes fields with their lengths. Writing to a hash cannot fail.
type digester struct {
	hash   hash.Hash
	buffer *bufio.Writer
}

func newDigester() digester {
	h := sha256.New()
	d := digester{h, bufio.NewWriterSize(h, 4*sha256.BlockSize)}
	d.add(digestKey)
	return d
}

func (d digester) addLength(length int) {
	_, _ = d.buffer.Write(binary.AppendUvarint(d.buffer.AvailableBuffer(), uint64(length)))
}

func (d digester) add(field string) {
	d.addLength(len(field))
	_, _ = d.buffer.WriteString(field)
}

func (d digester) addBytes(field []byte) {
	d.addLength(len(field))
	_, _ = d.buffer.Write(field)
}

func (d digester) sum() Digest {
	_ = d.buffer.Flush()
	return Digest(d.hash.Sum(nil))
}
