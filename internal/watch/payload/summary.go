package payload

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

	"github.com/keyferry/keyferry/internal/model/object"
)

// Digest identifies content. It is keyed per process, and never leaves it.
type Digest [16]byte

var digestKey = rand.Text()

// What an entry costs in memory besides its text, in bytes.
const (
	baseOverhead  = 1024
	fieldOverhead = 200
)

// separateValue is the size from which a value is an entry of its own, and so is counted once however many objects have it.
const separateValue = 256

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

	raw      Raw
	baseCost int
	// separate has the digests of the values that are entries of their own.
	separate map[string]Digest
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
	s := &Summary{raw: raw, baseCost: baseOverhead, separate: map[string]Digest{}}
	if len(raw.Text)+len(raw.Bytes)+len(meta.Labels)+len(meta.Annotations)+len(meta.Finalizers)+len(meta.OwnerReferences) > MaxFields {
		s.HasTooManyFields = true
		return s
	}
	whole := newDigester()
	add := func(fields ...string) {
		s.baseCost += fieldOverhead
		whole.addLength(len(fields))
		for _, field := range fields {
			s.baseCost += len(field)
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
		add("text", key, standIn(s, key, raw.Text[key], func(d digester) { d.add(raw.Text[key]) }))
	}
	for _, key := range sortedKeys(raw.Bytes) {
		add("bytes", key, standIn(s, key, raw.Bytes[key], func(d digester) { d.addBytes(raw.Bytes[key]) }))
	}
	s.Digest = whole.sum()
	s.Size += s.baseCost
	return s
}

// standIn returns what the object's digest takes of a value: a small one itself, and else its digest.
func standIn[V string | []byte](s *Summary, key string, value V, addTo func(digester)) string {
	if len(value) < separateValue {
		return "=" + string(value)
	}
	d := newDigester()
	addTo(d)
	digest := d.sum()
	s.separate[key] = digest
	s.Size += len(value)
	return "#" + string(digest[:])
}

// Data copies all the values out of the raw object, for a caller that does not store it.
func (s *Summary) Data() object.Data {
	data := object.Data{}
	for _, key := range append(sortedKeys(s.raw.Text), sortedKeys(s.raw.Bytes)...) {
		data[key] = withBinary(s.value(key), s.isBinary(key))
	}
	return data
}

// value copies one value out of the raw object.
func (s *Summary) value(key string) object.Value {
	if text, isText := s.raw.Text[key]; isText {
		return object.NewValue(text)
	}
	return object.NewValue(string(s.raw.Bytes[key]))
}

func (s *Summary) isBinary(key string) bool {
	_, inBytes := s.raw.Bytes[key]
	return inBytes && s.raw.Kind == object.ConfigMap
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
