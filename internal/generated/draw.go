package generated

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"math/big"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
)

// classes are the kinds of character in an alnum value. Many password policies ask for one of each.
var classes = []string{"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz", "0123456789"}

// Draw gives the keys new values in the Records, which the Secret is still to get.
func (s *State) Draw(keys []annotations.Generated) {
	for _, g := range keys {
		record := s.Records[g.Key]
		// A value that was never in use is nothing to go back to.
		if !record.IsPending() {
			record.Previous = record.Present
		}
		s.Records[g.Key] = history.Generated{Present: history.Slot{Value: object.NewValue(draw(g))}, Previous: record.Previous}
	}
}

func draw(g annotations.Generated) string {
	b := make([]byte, g.Length)
	_, _ = rand.Read(b) // It never fails.
	switch g.Encoding {
	case annotations.Hex:
		return hex.EncodeToString(b)
	case annotations.Base64:
		return base64.StdEncoding.EncodeToString(b)
	case annotations.UUID:
		return string(uuid.NewUUID())
	}
	return drawAlphanumerics(g.Length)
}

// drawAlphanumerics draws anew until the text has every class, so that all such texts are equally likely.
func drawAlphanumerics(length int) string {
	alphabet, text := strings.Join(classes, ""), make([]byte, length)
	for slices.ContainsFunc(classes, func(class string) bool { return !bytes.ContainsAny(text, class) }) {
		for i := range text {
			index, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // It never fails with that reader.
			text[i] = alphabet[index.Int64()]
		}
	}
	return string(text)
}
