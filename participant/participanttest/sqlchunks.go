package participanttest

import (
	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/participant"
)

func testChunksSeeEachOther(f *fixture) {
	f.constrain()
	f.commit(f.parent(1, `"email": "a"`))
	chunks := f.chunks(
		writes{f.parent(2, ""), f.clear("parents", "1", "")},
		writes{f.child(1, 2), f.parent(1, ""), f.parent(3, `"email": "a"`)},
		writes{f.child(2, 3)},
	)
	// A vote that is repeated does not meet its own rows.
	f.requireYes(chunks[0], chunks[0], chunks[1], chunks[0], chunks[1], chunks[2], chunks[2])
	f.requireRows("parents", `id=1 email="a" name="x"`)
	f.requireRows("children")

	f.promote(chunks...)
	f.requireRows("parents", `id=1 name="x"`, `id=2 name="x"`, `id=3 email="a" name="x"`)
	f.requireRows("children", "id=1 parent=2", "id=2 parent=3")
}

func testViolationsAcrossChunks(f *fixture) {
	f.constrain()
	f.commit(f.parent(9, ""))
	chunks := f.chunks(
		writes{f.parent(1, `"email": "a"`), f.clear("parents", "9", "")},
		writes{f.parent(2, ""), f.parent(3, `"email": "a"`), f.parent(1, "")},
		// These are judged as if only the writes at fault had been left out.
		writes{f.child(1, 1), f.child(2, 2), f.child(3, 3), f.child(4, 9)},
	)
	f.requireYes(chunks[0])
	f.requireViolations(chunks[1], duplicate(1), duplicate(2))
	f.requireViolations(chunks[1], duplicate(1), duplicate(2))
	f.requireViolations(chunks[2], breaks(2), breaks(3))
	f.requireRows("parents", `id=9 name="x"`)
	f.requireRows("children")
}

// The store need not be able to go on, but it may not forget the earlier chunks.
func testRestartBetweenVotes(f *fixture) {
	f.constrain()
	chunks := f.chunks(writes{f.parent(1, `"email": "a"`)}, writes{f.parent(2, `"email": "a"`)})
	f.requireYes(chunks[0])
	f.restart()
	require.Error(f.t, f.vote(chunks[1]))
	f.sweep(f.seq)
	f.requireStaged()
	f.requireRows("parents")
}

func testRestartBeforePromotion(f *fixture) {
	f.constrain()
	chunks := f.chunks(
		writes{f.parent(1, ""), f.keyless("tickets", 1)},
		writes{f.child(1, 1), f.keyless("tickets", 2)},
		writes{f.child(2, 1), f.keyless("tickets", 3)},
	)
	f.requireYes(chunks...)
	f.restart()
	f.requireStaged(chunks[0])
	f.requireTickets()

	// Each new leader starts again from the first, and gets one further.
	for i := range chunks {
		f.promote(chunks[:i+1]...)
		f.restart()
	}
	f.requireRows("children", "id=1 parent=1", "id=2 parent=1")
	f.requireTickets(1, 2, 3)

	f.commit(f.clear("tickets", "", ""))
	f.requireYes(chunks...)
	f.promote(chunks...)
	f.requireTickets()
	f.sweep(f.seq)
	f.requireLost(chunks[2])
}

func testAborted(f *fixture) {
	f.constrain()
	bystander := f.chunks(writes{f.parent(8, "")}, writes{f.parent(9, "")})
	f.requireYes(bystander...)

	whole := f.chunks(writes{f.parent(1, `"age": 1`)})
	voted := f.chunks(writes{f.parent(2, `"age": 1`)}, writes{f.child(2, 2)})
	halfway := f.chunks(writes{f.parent(3, `"age": 1`)}, writes{f.parent(4, `"age": 1`)})
	f.requireYes(whole[0], voted[0], voted[1], halfway[0])
	require.NoError(f.t, f.store.Discard(f.t.Context(), participant.Sweep{
		Cluster: f.cluster, Aborted: []uint64{whole[0].Attempt.Seq, voted[0].Attempt.Seq, halfway[0].Attempt.Seq},
	}))

	f.commit(f.parent(1, ""), f.parent(2, ""), f.parent(3, ""))
	f.promote(bystander...)
	f.requireRows("parents", `id=1 name="x"`, `id=2 name="x"`, `id=3 name="x"`, `id=8 name="x"`, `id=9 name="x"`)
	f.requireRows("children")
}
