package txlog

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/txid"
)

const (
	// A key's record is its hash, the id that committed under it, and that id's
	// age in seconds at the commit.
	ageOffset      = keyBytes + len(txid.ID{})
	keyRecordBytes = ageOffset + 4
	// keyShelves keeps a shelf to some tens of kilobytes at millions of keys.
	keyShelves = 1 << 12
	// keyShelvesPerSecond sets how soon an expired key's memory is free: within
	// about a minute.
	keyShelvesPerSecond = 64
)

// keys remembers the idempotency keys that commits have used.
type keys struct {
	shelves [keyShelves]shelf
	count   int
	// horizon never falls. A key that was used before it is unused again,
	// whether or not its record is gone yet.
	horizon uint64
}

func (k *keys) shelf(key Key) *shelf { return &k.shelves[binary.BigEndian.Uint16(key)%keyShelves] }

func (k *keys) get(key Key) (txid.ID, bool) {
	if len(key) == 0 {
		return txid.ID{}, false
	}
	record, _ := k.shelf(key).find(keyRecordBytes, key)
	if record == nil || k.expired(record) {
		return txid.ID{}, false
	}
	return txid.ID(record[keyBytes:]), true
}

// put uses a key up. Its retention runs from now, however long ago id was issued.
func (k *keys) put(key Key, id txid.ID, now uint64) {
	age := min(now-min(now, id.Second()%era), math.MaxUint32)
	record := binary.BigEndian.AppendUint32(slices.Concat([]byte(key), id[:]), uint32(age))
	if k.shelf(key).put(record, keyBytes) {
		k.count++
	}
}

func (k *keys) expired(record []byte) bool {
	return txid.ID(record[keyBytes:]).Second()%era+uint64(binary.BigEndian.Uint32(record[ageOffset:])) < k.horizon
}

// expire raises the horizon, and tidies the shelves whose turn has come with it.
func (k *keys) expire(horizon uint64) {
	if horizon <= k.horizon {
		return
	}
	first, due := k.horizon*keyShelvesPerSecond, min((horizon-k.horizon)*keyShelvesPerSecond, keyShelves)
	k.horizon = horizon
	for i := range due {
		k.count -= k.shelves[(first+i)%keyShelves].removeIf(keyRecordBytes, k.expired)
	}
}
