package sqlstore

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep-tx/lockstep/participant"
)

// chunksAtOnce bounds the chunks of a large attempt that one transaction removes, so
// that a sweep which runs out of time has still got somewhere.
const chunksAtOnce = 64

// cluster is what the store remembers of one that it has served.
type cluster struct {
	// epoch is the highest that has called.
	epoch uint64
	// aborted holds the attempts above the floor that sweeps have listed.
	aborted map[uint64]bool
}

// greet readies the store for a cluster's leader. One with a higher epoch or floor than
// any before is new, and the sessions of those before it may be frozen with locks in hand.
func (s *Store) greet(ctx context.Context, id, epoch, floor uint64) error {
	s.mu.Lock()
	c := s.clusters[id]
	known := c != nil && epoch <= c.epoch
	s.mu.Unlock()
	if known {
		return nil
	}
	err := s.pool.do(ctx, s.gates.chores, &id, func(session *Session) error {
		var found, newer bool
		row := fmt.Sprintf("cluster = %d", int64(id))
		session.Query("SELECT epoch, swept FROM "+s.FloorTable+" WHERE "+row, func(f []string) {
			found, newer = true, int64(epoch) > Number(f[0]) || int64(floor) > max(Number(f[1]), 0)
		})
		if err := session.Flush(ctx); err != nil || found && !newer {
			return err
		}
		if !found {
			return session.Run(ctx, fmt.Sprintf("INSERT INTO %s (cluster, epoch, swept) VALUES (%d, %d, -1) %s",
				s.FloorTable, int64(id), epoch, s.KeepExisting("swept")))
		}
		if err := s.dialect.EndOthers(ctx, session, id); err != nil {
			return fmt.Errorf("end the sessions of earlier leaders: %w", err)
		}
		return session.Run(ctx, fmt.Sprintf("UPDATE %s SET epoch = %d WHERE %s AND epoch < %[2]d", s.FloorTable, epoch, row))
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clusters[id] == nil {
		s.clusters[id] = &cluster{aborted: map[uint64]bool{}}
	}
	s.clusters[id].epoch = max(s.clusters[id].epoch, epoch)
	return nil
}

// isAborted keeps a chunk that was on its way from opening a trial again.
func (s *Store) isAborted(a participant.Attempt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clusters[a.Cluster].aborted[a.Seq]
}

func (s *Store) noteAborted(sweep participant.Sweep) {
	s.mu.Lock()
	defer s.mu.Unlock()
	aborted := s.clusters[sweep.Cluster].aborted
	for seq := range aborted {
		if seq <= sweep.Floor {
			delete(aborted, seq)
		}
	}
	for _, seq := range sweep.Aborted {
		aborted[seq] = true
	}
}

// Discard raises the cluster's floor, and then removes what the sweep covers: trials,
// branches and records.
func (s *Store) Discard(ctx context.Context, sweep participant.Sweep) error {
	sweep.Floor = min(sweep.Floor, math.MaxInt64)
	if err := s.greet(ctx, sweep.Cluster, 0, sweep.Floor); err != nil {
		return err
	}
	covers := func(seq uint64) bool {
		_, kept := slices.BinarySearch(sweep.Keep, seq)
		return seq <= sweep.Floor && !kept
	}
	sweep.Aborted = slices.Sorted(slices.Values(sweep.Aborted))
	over := func(seq uint64) bool {
		_, aborted := slices.BinarySearch(sweep.Aborted, seq)
		return aborted || covers(seq)
	}
	s.noteAborted(sweep)
	return s.pool.do(ctx, s.gates.chores, &sweep.Cluster, func(session *Session) error {
		rows := fmt.Sprintf("cluster = %d", int64(sweep.Cluster))
		err := session.Run(ctx, fmt.Sprintf("UPDATE %s SET swept = %d WHERE %s AND swept < %[2]d", s.FloorTable, sweep.Floor, rows))
		s.dismiss(func(a participant.Attempt) bool { return a.Cluster == sweep.Cluster && over(a.Seq) })
		if err != nil {
			return err
		}

		// Rows are found first and then removed by key, so as not to wait for those of others.
		var small, branches []uint64
		large := map[uint64][]int64{}
		highest := slices.Max(append([]uint64{sweep.Floor}, sweep.Aborted...))
		session.Add(Statement{
			SQL: fmt.Sprintf("SELECT seq, chunk, kind, promoted FROM %s WHERE %s AND seq <= %d AND (seq <= %d OR kind = %d AND promoted = 0)",
				s.StagedTable, rows, highest, sweep.Floor, branch),
			Row: func(f [][]byte) {
				seq, index := uint64(Number(f[0])), Number(f[1])
				if kind(Number(f[2])) == branch && Number(f[3]) == 0 && over(seq) && !slices.Contains(branches, seq) {
					branches = append(branches, seq)
				}
				if covers(seq) && index == 0 {
					small = append(small, seq)
				} else if covers(seq) {
					large[seq] = append(large[seq], index)
				}
			},
		})
		if err := session.Flush(ctx); err != nil {
			return err
		}
		if err := s.rollBackBranches(ctx, session, sweep.Cluster, branches); err != nil {
			return err
		}
		return s.remove(ctx, session, sweep.Cluster, small, large)
	})
}

// remove removes the first chunks of some attempts, and further chunks by their attempt.
func (s *Store) remove(ctx context.Context, session *Session, cluster uint64, firsts []uint64, further map[uint64][]int64) error {
	at := func(seq uint64, index int64) place {
		return place{participant.Attempt{Cluster: cluster, Seq: seq}, int(index)}
	}
	remove := func(places []place, atOnce int) error {
		for some := range slices.Chunk(places, atOnce) {
			size := len(some)
			if s.DeleteScans {
				size = 1
			}
			session.begin()
			for rows := range slices.Chunk(some, size) {
				session.Exec(fmt.Sprintf(s.Delete, s.StagedTable) + " WHERE " + rowsAt(rows))
			}
			if err := session.finish(ctx, "COMMIT"); err != nil {
				return err
			}
		}
		return nil
	}
	var places []place
	for _, seq := range firsts {
		places = append(places, at(seq, 0))
	}
	if err := remove(places, 2*keysAtOnce); err != nil {
		return err
	}
	for seq, indexes := range further {
		places = places[:0]
		for _, index := range indexes {
			places = append(places, at(seq, index))
		}
		if err := remove(places, chunksAtOnce); err != nil {
			return err
		}
	}
	return nil
}
