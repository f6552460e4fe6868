package txlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/disk"
	"github.com/lockstep-tx/lockstep/internal/txlog/logpb"
)

// The journal is a file of fixed size, so that a sync of it has no metadata to write.
// Each record starts on a page of its own, where a torn write cannot reach an older one:
//
//	checksum (4 bytes)  generation (8)  length (4)  logpb.Append
//
// The checksum is a CRC-32C of the rest, and numbers are big-endian. A record counts only
// if raft.db names its generation, so the next generation empties the journal.
//
// The first two pages take turns to hold a generation's mark, a record with no entries, which is
// on disk before raft.db names it. So a journal that lacks the mark is not just empty.
const (
	journalName  = "raft.journal"
	journalBytes = 1 << 20
	pageBytes    = 4096
	headerBytes  = 16
	marksBytes   = 2 * pageBytes
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// journal appends to that file.
type journal struct {
	file       *os.File
	generation uint64
	end        int
}

// createJournal writes every page, or the first sync of each would have to allocate it.
func createJournal(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, journalName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, journalBytes))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return disk.SyncDir(dir)
}

func wholePages(bytes int) int { return (bytes + pageBytes - 1) / pageBytes * pageBytes }

// add makes entries durable, or does nothing if it has no room for them.
func (j *journal) add(entries []*raft.Log) (added bool, _ error) {
	record, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, headerBytes), &logpb.Append{
		Entries: codec.Each(entries, func(e *raft.Log) *logpb.Append_Entry {
			return &logpb.Append_Entry{Index: e.Index, Term: e.Term, Type: uint32(e.Type), Data: e.Data}
		}),
	})
	if err != nil || j.end+len(record) > journalBytes {
		return false, err
	}
	if err := j.write(j.end, j.generation, record); err != nil {
		return false, err
	}
	j.end += wholePages(len(record))
	return true, nil
}

func markAt(generation uint64) int { return int(generation%2) * pageBytes }

// mark leaves the records and the mark of the generation before as they are.
func (j *journal) mark(generation uint64) error {
	return j.write(markAt(generation), generation, make([]byte, headerBytes))
}

// write fills in a record's header, and makes the record durable.
func (j *journal) write(at int, generation uint64, record []byte) error {
	binary.BigEndian.PutUint64(record[4:], generation)
	binary.BigEndian.PutUint32(record[12:], uint32(len(record)-headerBytes))
	binary.BigEndian.PutUint32(record, crc32.Checksum(record[4:], castagnoli))
	// The kernel need not read a page that is written whole.
	record = append(record, make([]byte, wholePages(len(record))-len(record))...)
	if _, err := j.file.WriteAt(record, int64(at)); err != nil {
		return err
	}
	return syncData(j.file)
}

// readJournal returns the entries of a generation. Only the last record can have been torn
// by a crash, and that one was never acknowledged.
func readJournal(dir string, generation uint64) (entries []*raft.Log, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, journalName))
	if err != nil {
		return nil, err
	}
	if len(data) != journalBytes {
		return nil, fmt.Errorf("%s has %d bytes, and should have %d", journalName, len(data), journalBytes)
	}
	_, marked := cutRecord(data[markAt(generation):], generation)
	_, overtaken := cutRecord(data[marksBytes:], generation+1)
	if !marked || overtaken {
		return nil, fmt.Errorf("%s does not belong with this raft.db", journalName)
	}
	for end, at := marksBytes, marksBytes; at < len(data); {
		body, whole := cutRecord(data[at:], generation)
		if !whole {
			at += pageBytes
			continue
		}
		var record logpb.Append
		if at != end || proto.Unmarshal(body, &record) != nil {
			return nil, fmt.Errorf("%s has a bad record at byte %d", journalName, end)
		}
		for _, e := range record.GetEntries() {
			entries = append(entries, &raft.Log{Index: e.GetIndex(), Term: e.GetTerm(), Type: raft.LogType(e.GetType()), Data: e.GetData()})
		}
		at += wholePages(headerBytes + len(body))
		end = at
	}
	return entries, nil
}

func cutRecord(data []byte, generation uint64) (body []byte, whole bool) {
	end := headerBytes + int64(binary.BigEndian.Uint32(data[12:]))
	if binary.BigEndian.Uint64(data[4:]) != generation || end > int64(len(data)) ||
		binary.BigEndian.Uint32(data) != crc32.Checksum(data[4:end], castagnoli) {
		return nil, false
	}
	return data[headerBytes:end], true
}
