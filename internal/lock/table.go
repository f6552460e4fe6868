package lock

import (
	"slices"
	"sync"
)

// Table grants locks in the order in which they were asked for.
//
// A request joins the queue of all its keys in one step. It therefore waits only
// for earlier requests, so there is no deadlock and nobody starves.
type Table struct {
	mu       sync.Mutex
	queues   map[Key]*queue
	requests map[*Request]struct{}
	arrivals uint64
}

type queue struct {
	holders [modeBits]int // how many hold each right
	waiting []waiter
}

type waiter struct {
	request *Request
	index   int // into request.locks
}

// Request is one owner's claim on a set of locks.
type Request struct {
	table   *Table
	owner   string
	arrival uint64
	locks   []Lock
	held    []bool
	missing int
	granted chan struct{}
}

// NewTable returns a table in which nothing is locked.
func NewTable() *Table {
	return &Table{queues: map[Key]*queue{}, requests: map[*Request]struct{}{}}
}

// Request asks for locks, as [Set.Merged] returns them, and does not wait. The
// caller must release the request, whether or not it was granted.
func (t *Table) Request(owner string, locks []Lock) *Request {
	r := &Request{
		table: t, owner: owner, locks: locks,
		held: make([]bool, len(locks)), missing: len(locks), granted: make(chan struct{}),
	}
	if len(locks) == 0 {
		close(r.granted)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.arrivals++
	r.arrival = t.arrivals
	t.requests[r] = struct{}{}
	for i, lock := range locks {
		q := t.queues[lock.Key]
		if q == nil {
			q = &queue{}
			t.queues[lock.Key] = q
		}
		if w := (waiter{r, i}); len(q.waiting) > 0 || !q.grant(w) {
			q.waiting = append(q.waiting, w)
		}
	}
	return r
}

// Len returns the number of keys that are held or awaited.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.queues)
}

// Granted is closed once the request holds all of its locks.
func (r *Request) Granted() <-chan struct{} { return r.granted }

// Release gives up the locks held and the places in queues. It may be repeated.
func (r *Request) Release() {
	t := r.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, active := t.requests[r]; !active {
		return
	}
	delete(t.requests, r)
	for i, lock := range r.locks {
		q := t.queues[lock.Key]
		if r.held[i] {
			q.count(lock.Mode, -1)
		} else {
			q.waiting = slices.DeleteFunc(q.waiting, func(w waiter) bool { return w.request == r })
		}
		for len(q.waiting) > 0 && q.grant(q.waiting[0]) {
			q.waiting = q.waiting[1:]
		}
		if q.holders == [modeBits]int{} {
			delete(t.queues, lock.Key)
		}
	}
}

// Blocker returns the owner at the head of the chain of requests that r waits
// for, or "" if it waits for none. It is slow, and meant for error messages.
func (r *Request) Blocker() string {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	blocker := r
	for blocker.missing > 0 {
		next := blocker.oldestRival()
		if next == nil {
			break
		}
		blocker = next
	}
	if blocker == r {
		return ""
	}
	return blocker.owner
}

// oldestRival returns the earliest request that stands between r and a lock.
func (r *Request) oldestRival() *Request {
	wanted := map[Key]Mode{}
	for i, lock := range r.locks {
		if !r.held[i] {
			// The head of a queue holds up all behind it, so its rivals are r's too.
			head := r.table.queues[lock.Key].waiting[0]
			wanted[lock.Key] = head.request.locks[head.index].Mode.conflicts()
		}
	}
	var oldest *Request
	for other := range r.table.requests {
		if other.arrival >= r.arrival || oldest != nil && other.arrival > oldest.arrival {
			continue
		}
		if slices.ContainsFunc(other.locks, func(l Lock) bool { return wanted[l.Key]&l.Mode != 0 }) {
			oldest = other
		}
	}
	return oldest
}

// grant gives w its lock, unless a holder is in the way.
func (q *queue) grant(w waiter) bool {
	r := w.request
	mode := r.locks[w.index].Mode
	conflicts := mode.conflicts()
	for bit, holders := range q.holders {
		if holders > 0 && conflicts&(1<<bit) != 0 {
			return false
		}
	}
	q.count(mode, +1)
	r.held[w.index] = true
	if r.missing--; r.missing == 0 {
		close(r.granted)
	}
	return true
}

func (q *queue) count(mode Mode, change int) {
	for bit := range q.holders {
		if mode&(1<<bit) != 0 {
			q.holders[bit] += change
		}
	}
}
