package sqlstore

import (
	"context"
	"slices"

	"github.com/lockstep-tx/lockstep/participant"
)

// item is one chunk of a Prepare or a Promote, on its way to an answer.
type item struct {
	place
	answer *error
	// chunk is set for a Prepare.
	chunk   *participant.Chunk
	changes []change
}

// byCluster splits a call, whose items are nearly always of one cluster.
func byCluster(items []*item) map[uint64][]*item {
	groups := map[uint64][]*item{}
	for _, it := range items {
		groups[it.Cluster] = append(groups[it.Cluster], it)
	}
	return groups
}

func placesOf(items []*item) (places []place) {
	for _, it := range items {
		places = append(places, it.place)
	}
	return places
}

func changesOf(items []*item) []change {
	var attempts [][]change
	for _, it := range items {
		attempts = append(attempts, it.changes)
	}
	return interleave(attempts)
}

func answerAll(items []*item, err error) {
	for _, it := range items {
		*it.answer = err
	}
}

// Prepare tries the chunks' writes, and stages those that the server takes.
func (s *Store) Prepare(ctx context.Context, chunks []participant.Chunk) []error {
	answers, items := make([]error, len(chunks)), make([]*item, len(chunks))
	for i := range chunks {
		chunk := chunks[i] // a job may outlive the call
		items[i] = &item{place: place{chunk.Attempt, chunk.Index}, answer: &answers[i], chunk: &chunk}
	}
	var jobs jobs
	for cluster, items := range byCluster(items) {
		var epoch uint64
		for _, it := range items {
			epoch = max(epoch, it.Epoch)
		}
		if err := s.greet(ctx, cluster, epoch); err != nil {
			answerAll(items, err)
			continue
		}
		s.serve(ctx, &jobs, items, s.gates.votes, s.voteTogether)
	}
	jobs.collect(ctx, s)
	return answers
}

// serve has together answer the items of one cluster, but for those that go alone.
func (s *Store) serve(ctx context.Context, jobs *jobs, items []*item, g gate, together func(context.Context, *Session, []*item) (alone []*item, _ error)) {
	var group, alone []*item
	seen := map[place]bool{}
	for _, it := range items {
		if seen[it.place] || s.isAlone(it.Attempt) || it.chunk != nil && s.kindOf(it.chunk) != whole {
			alone = append(alone, it)
		} else {
			group, seen[it.place] = append(group, it), true
		}
	}
	jobs.start(s, alone)
	if len(group) == 0 {
		return
	}
	err := s.pool.do(ctx, g, &group[0].Cluster, func(session *Session) (err error) {
		answerAll(group, nil)
		alone, err = together(ctx, session, group)
		return err
	})
	if err != nil {
		answerAll(group, err)
		return
	}
	jobs.shared = jobs.shared || len(alone) < len(group)
	jobs.start(s, alone)
}

func (s *Store) voteTogether(ctx context.Context, session *Session, items []*item) (alone []*item, _ error) {
	tables, fresh, err := s.admit(ctx, session, items)
	if err != nil {
		return nil, err
	}
	var sound []*item
	for _, it := range fresh {
		var faults []fault
		if it.changes, faults = s.check(tables, it.chunk.Writes); len(faults) > 0 || tables.mayGuessKeys(it.chunk.Writes) {
			alone = append(alone, it)
		} else {
			sound = append(sound, it)
		}
	}
	w := s.writer(session)
	failed, err := sift(ctx, session, sound, func(some []*item) error {
		session.begin()
		if err := w.apply(ctx, changesOf(some)); err != nil {
			return err
		}
		w.deferred()
		return session.finish(ctx, "ROLLBACK")
	})
	if err != nil {
		return nil, err
	}
	sound = slices.DeleteFunc(sound, func(it *item) bool { return slices.Contains(failed, it) })
	return append(alone, failed...), s.stageItems(ctx, session, sound)
}

// admit answers the chunks that need no trial: those on record, whose vote stands even if
// their tables have changed, and the late and the stale. It returns the others.
func (s *Store) admit(ctx context.Context, session *Session, items []*item) (tables catalog, fresh []*item, _ error) {
	var quoted quotes
	for _, it := range items {
		quoted.addWrites(it.chunk.Writes)
	}
	var entries map[place]entry
	var lowest *uint64
	err := s.withTables(ctx, session, quoted, Rules, func(c catalog) error {
		tables, entries, lowest = c, s.lookUp(session, placesOf(items), false), s.readFloor(session, items[0].Cluster, "")
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	for _, it := range items {
		switch _, staged := entries[it.place]; {
		case staged:
			*it.answer = nil
		case it.Seq < *lowest || s.isAborted(it.Attempt):
			*it.answer = it.late()
		default:
			if *it.answer = tables.checkVersions(it.chunk.Writes); *it.answer == nil {
				fresh = append(fresh, it)
			}
		}
	}
	return tables, fresh, nil
}

func (s *Store) stageItems(ctx context.Context, session *Session, items []*item) error {
	if len(items) == 0 {
		return nil
	}
	var chunks []*participant.Chunk
	for _, it := range items {
		chunks = append(chunks, it.chunk)
	}
	lowest, err := s.stage(ctx, session, chunks)
	for _, it := range items {
		if err == nil && it.Seq < lowest {
			*it.answer = it.late()
		}
	}
	return err
}
