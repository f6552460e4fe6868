package txlog

import (
	"encoding/binary"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/txid"
)

const (
	// A key's record is its hash, then the id that committed under it.
	keyRecordBytes = keyBytes + len(txid.ID{})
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
	// horizon never falls. A key whose id was issued before it is unused again,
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

func (k *keys) put(key Key, id txid.ID) {
	if k.shelf(key).put(slices.Concat([]byte(key), id[:]), keyBytes) {
		k.count++
	}
}

func (k *keys) expired(record []byte) bool { return txid.ID(record[keyBytes:]).Second() < k.horizon }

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
