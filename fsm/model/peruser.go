package model

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	sync "sync"
)

// Weights says how large a share of the slots each user has a right to.
type Weights map[string]float64

// Of returns a user's weight, which is 1 unless it is given.
func (w Weights) Of(user string) float64 {
	if weight, ok := w[user]; ok {
		return weight
	}
	return 1
}

// Caps says how much of something each user's attempts may hold at once. The user * stands for all others.
type Caps map[string]int

// NoCap is the cap of a user who has none.
const NoCap = math.MaxInt32

// Of returns a user's cap.
func (c Caps) Of(user string) int {
	if most, ok := c[user]; ok {
		return most
	} else if most, ok := c["*"]; ok {
		return most
	}
	return NoCap
}

// CapOf returns the most that a user's attempts may hold at once, apart from those of preemptible jobs.
func (s *Settings) CapOf(user string) Amount {
	return Amount{Slots: s.UserMaxSlots.Of(user), GPUs: s.UserMaxGPUs.Of(user), Memory: math.MaxInt64}
}

func parseWeights(text string) (Weights, error) {
	return parsePerUser(text, func(number string) (float64, bool) {
		weight, err := strconv.ParseFloat(number, 64)
		return weight, err == nil && weight >= 0.001 && weight <= 1e6
	})
}

func parseCaps(text string) (Caps, error) {
	if strings.EqualFold(text, "none") {
		return nil, nil
	}
	return parsePerUser(text, func(number string) (int, bool) {
		if strings.EqualFold(number, "none") {
			return NoCap, true
		}
		most, err := strconv.ParseUint(number, 10, 31)
		return int(most), err == nil
	})
}

var aroundEquals = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\s*=\s*`) })

// parsePerUser reads a list such as ann=2,bob=3.
func parsePerUser[T any](text string, parse func(string) (T, bool)) (map[string]T, error) {
	values := map[string]T{}
	for pair := range strings.FieldsFuncSeq(aroundEquals().ReplaceAllString(text, "="), isListSeparator) {
		user, number, _ := strings.Cut(pair, "=")
		value, ok := parse(number)
		if _, twice := values[user]; twice || user == "" || !ok {
			return nil, errors.New("not a value for each user")
		}
		values[user] = value
	}
	return values, nil
}
